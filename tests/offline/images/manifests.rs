//! Finding an image's layers in a real registry.

use super::*;
use crate::support::registry::Auth;
use crate::support::*;

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn layers_are_read_in_order_however_they_are_compressed() {
    let registry = Registry::start(Auth::None);
    let layer = |uid: u32| {
        Tarball::new()
            .owner(uid, 0)
            .file("top", 0o644, "")
            .file(&uid.to_string(), 0o600, "")
    };
    // eStargz has a gzip member for each file, and zstd:chunked has frames to skip.
    let mut chunked = layer(4).zstd();
    chunked.bytes.splice(..0, *b"\x50\x2a\x4d\x18\x01\0\0\0?");
    let mut members = layer(5).gzip();
    members.bytes = (layer(5).finish().chunks(512))
        .flat_map(tarball::gzip)
        .collect();
    let layers = [
        layer(1).gzip(),
        layer(2).zstd(),
        layer(3).plain(),
        chunked,
        members,
        Tarball::new().gzip(),
        layer(2).zstd(),
    ];
    let config = json!({
        "User": "app", "Entrypoint": ["/entry"], "Cmd": null, "WorkingDir": "/srv",
        "Env": ["PATH=bin", "PGDATA=/data"], "Volumes": {"/data": {}}, "ExposedPorts": {"80/tcp": {}},
    });
    let pushed = registry.push("team/app", &config, &layers);

    let image = read(&pushed.reference, &Options::bare());
    assert_eq!(
        listing(&image),
        [
            "/1 1:0 600",
            "/2 2:0 600",
            "/3 3:0 600",
            "/4 4:0 600",
            "/5 5:0 600",
            "/top 2:0 644"
        ]
    );
    assert_eq!(image.digest, pushed.digest());
    assert_eq!(
        json!(image.config),
        json!({
            "user": "app", "entrypoint": ["/entry"], "cmd": [], "working_dir": "/srv", "env": config["Env"],
            "volumes": ["/data"], "exposed_ports": ["80/tcp"], "os": "linux", "architecture": "amd64",
        })
    );
    assert_eq!(read(&pushed.by_digest(), &Options::bare()), image);
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn an_index_gives_the_image_for_the_platform() {
    let registry = Registry::start(Auth::None);
    let entries = [
        (
            "attestation",
            json!({"os": "unknown", "architecture": "unknown"}),
        ),
        ("windows", json!({"os": "windows", "architecture": "amd64"})),
        (
            "arm6",
            json!({"os": "linux", "architecture": "arm", "variant": "v6"}),
        ),
        (
            "arm7",
            json!({"os": "linux", "architecture": "arm", "variant": "v7"}),
        ),
        (
            "arm64",
            json!({"os": "linux", "architecture": "arm64", "variant": "v8"}),
        ),
        ("amd64", json!({"os": "linux", "architecture": "amd64"})),
    ]
    .map(|(user, platform)| {
        let image = registry.push("app", &json!({"User": user}), &[]);
        merged(image.descriptor, json!({"platform": platform}))
    });
    let index = registry.push_index("app", &entries);
    let cache = tempfile::tempdir().unwrap();
    let on = |platform: &str| Options {
        platform: platform.parse().unwrap(),
        cache: Some(cache.path().into()),
        ..Options::bare()
    };
    for (platform, user) in [
        ("linux/amd64", "amd64"),
        ("linux/arm64", "arm64"),
        ("linux/arm", "arm7"),
        ("linux/arm/v6", "arm6"),
    ] {
        assert_eq!(read(&index.reference, &on(platform)).config.user, user);
    }
    assert_contains(
        &refusal(&index.reference, &on("linux/s390x")),
        &["no image for linux/s390x, only for windows/amd64, linux/arm/v6"],
    );
}

#[test]
#[cfg_attr(no_registry, ignore = "needs docker-registry")]
fn dockers_format_is_read_and_one_image_does_not_spoil_another() {
    let registry = Registry::start(Auth::None);
    let push = |name, media_type: &str, config_type| {
        let config = registry.upload(name, config_type, br#"{"config": {"Cmd": ["/app"]}}"#);
        let layer_type = "application/vnd.docker.image.rootfs.diff.tar.gzip";
        let layer = registry.upload(name, layer_type, &app_layer().gzip().bytes);
        let manifest = json!({"mediaType": media_type, "config": config, "layers": [layer]});
        registry.push_manifest(name, manifest).reference
    };
    let docker = push(
        "docker",
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.docker.container.image.v1+json",
    );
    let chart = push(
        "chart",
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.cncf.helm.config.v1+json",
    );
    let unreadable = [
        (chart, "not a container image"),
        (
            registry
                .push_with("windows", json!({"os": "windows"}), &[])
                .reference,
            "only images for Linux",
        ),
        (
            format!("{}/docker:2", registry.host()),
            "404 Not Found (MANIFEST_UNKNOWN)",
        ),
        (
            format!("127.0.0.1:{}/app", process::free_port()),
            "can't reach 127.0.0.1",
        ),
        (
            format!("{}/Upper", registry.host()),
            "not a valid image name",
        ),
    ];
    let names = unreadable.iter().map(|(name, _)| name).chain([&docker]);
    let images = tenure::images::read(&names.cloned().collect(), &Options::bare(), |_| {});
    assert_eq!(listing(images[&docker].as_ref().unwrap()), ["/app 0:0 755"]);
    for (name, expected) in &unreadable {
        assert_contains(images[name].as_ref().unwrap_err(), &[expected]);
    }
}
