//! The fuzzers' seeds, and every input that they found a fault with.

#[path = "../fuzz/image_targets.rs"]
mod image_targets;
#[path = "../fuzz/targets.rs"]
mod targets;

#[test]
fn the_fuzzers_inputs_pass() {
    for (directory, target) in [
        ("reviews", targets::review as fn(&[u8])),
        ("manifests", targets::manifest),
        ("layers", image_targets::layer),
        ("image_documents", image_targets::document),
        ("accounts", image_targets::accounts),
        ("programs", image_targets::program),
        ("scripts", image_targets::script),
    ] {
        for file in
            std::fs::read_dir(crate::support::repository("tests/fuzz/inputs").join(directory))
                .unwrap()
        {
            let path = file.unwrap().path();
            println!("{}", path.display());
            target(&std::fs::read(path).unwrap());
        }
    }
}
