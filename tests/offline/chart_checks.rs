//! Helm refuses the configs that the binary refuses, and accepts the rest.
//!
//! A run of Helm takes a tenth of a second, so many configs share one: each is the values of a
//! subchart of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use tenure::settings::Config;
use tenure::yaml::SourceFile;

use crate::config_cases::{self, corrupted, full, misspelt, pointers};
use crate::support::*;

fn parse(text: &str) -> Result<(), String> {
    Config::parse(&SourceFile::new("tenure.yaml", text.to_owned()))
        .map(drop)
        .map_err(|error| error.to_string())
}

fn values(config: &Value) -> Value {
    // A scoped install needs an outside issuer.
    json!({"config": config, "certs": {"issuer": "openshift"}})
}

fn template(chart: &Path, values: &Value) -> Output {
    run(
        process::tool("helm")
            .args(["template", "tenure", "--values=-"])
            .arg(chart),
        values.to_string(),
    )
}

/// Renders a chart that has ours as the subchart `caseN` for each config.
fn template_all(configs: &[Value], adjust: impl FnOnce(&Path)) -> Output {
    let directory = tempfile::tempdir().unwrap();
    let ours = repository("charts/tenure");
    let subchart = directory.path().join("charts/tenure");
    for entry in walkdir::WalkDir::new(&ours)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_file())
    {
        let name = entry.path().strip_prefix(&ours).unwrap().to_str().unwrap();
        write(&subchart, name, std::fs::read(entry.path()).unwrap());
    }
    adjust(&subchart);
    let alias = |index: usize| format!("case{index}");
    let dependencies: Value = (0..configs.len())
        .map(|index| json!({"name": "tenure", "version": "*", "alias": alias(index)}))
        .collect();
    let chart = json!({"apiVersion": "v2", "name": "cases", "version": "1.0.0", "dependencies": dependencies});
    write(directory.path(), "Chart.yaml", chart.to_string());
    let all = configs
        .iter()
        .enumerate()
        .map(|(index, config)| (alias(index), values(config)));
    template(directory.path(), &all.collect())
}

/// Splits Helm's output at the lines that start a case.
fn by_case(output: &str, before: &str, after: char) -> BTreeMap<usize, String> {
    let case = |part: &str| {
        let (index, text) = part.split_once(after).unwrap();
        (index.parse().unwrap(), text.to_owned())
    };
    output.split(before).skip(1).map(case).collect()
}

/// Helm's error for each config that it refuses.
fn refusals(configs: &[Value]) -> BTreeMap<usize, String> {
    // Helm applies every subchart's schema before it renders anything.
    let only_the_schema = |chart: &Path| std::fs::remove_dir_all(chart.join("templates")).unwrap();
    let mut refusals = by_case(
        &template_all(configs, only_the_schema).stderr,
        "\ncase",
        ':',
    );

    // The first `fail` would end the run, so print its message instead.
    let only_the_checks = |chart: &Path| {
        std::fs::remove_file(chart.join("values.schema.json")).unwrap();
        for file in std::fs::read_dir(chart.join("templates"))
            .unwrap()
            .map(|entry| entry.unwrap())
        {
            let name = file.file_name().into_string().unwrap();
            if name == "checks.yaml" {
                let text = std::fs::read_to_string(file.path()).unwrap();
                std::fs::write(
                    file.path(),
                    text.replace("{{ fail (", "mistakes: {{ toJson ("),
                )
                .unwrap();
            } else if !name.starts_with('_') {
                std::fs::remove_file(file.path()).unwrap();
            }
        }
    };
    let rest: Vec<usize> = (0..configs.len())
        .filter(|index| !refusals.contains_key(index))
        .collect();
    let output = template_all(
        &rest
            .iter()
            .map(|index| configs[*index].clone())
            .collect::<Vec<_>>(),
        only_the_checks,
    );
    let failed = by_case(&output.exits(0).stdout, "# Source: cases/charts/case", '/');
    refusals.extend(
        failed
            .into_iter()
            .map(|(position, message)| (rest[position], message)),
    );
    refusals
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm")]
fn both_accept_good_configs_and_the_binary_accepts_what_helm_makes_of_them() {
    let mut configs = config_cases::good();
    // Each key of the sections, with no value.
    let mut empty = full();
    for section in ["tenancy", "ownership", "certs"] {
        empty[section]
            .as_object_mut()
            .unwrap()
            .values_mut()
            .for_each(|value| *value = Value::Null);
    }
    empty["namespaces"] = json!([]);
    configs.push(empty);
    assert_both_accept(&configs);
}

#[test]
#[cfg_attr(any(no_helm, no_shared), ignore = "needs Helm and ../shared")]
fn both_accept_openshifts_own_sccs() {
    let read = |path| config_cases::tree(&std::fs::read_to_string(path).unwrap());
    let sccs: Value = std::fs::read_dir(shared("upstream/sccs"))
        .unwrap()
        .map(|entry| read(entry.unwrap().path()))
        .collect();
    assert_both_accept(&[json!({"sccs": sccs})]);
}

fn assert_both_accept(configs: &[Value]) {
    for config in configs {
        assert_eq!(parse(&config.to_string()), Ok(()), "{config}");
    }
    let objects = read_objects(&template_all(configs, |_| {}).exits(0).stdout).unwrap();
    let rendered: Vec<&str> = objects
        .iter()
        .filter_map(|object| object["data"]["tenure.yaml"].as_str())
        .collect();
    assert!(rendered.len() >= configs.len());
    for text in rendered {
        assert_eq!(parse(text), Ok(()), "{text}");
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm")]
fn both_refuse_bad_configs_and_name_the_key() {
    let (configs, keys): (Vec<Value>, Vec<&str>) = config_cases::bad().into_iter().unzip();
    let refusals = refusals(&configs);
    for (index, (config, key)) in configs.iter().zip(keys).enumerate() {
        assert_contains(
            &parse(&config.to_string()).expect_err(&config.to_string()),
            &[key],
        );
        assert_contains(
            refusals
                .get(&index)
                .unwrap_or_else(|| panic!("Helm accepts {config}")),
            &[key],
        );
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm")]
fn a_failed_check_stops_the_real_chart() {
    let config = json!({"grants": [{"scc": "anyid", "namespace": "shop"}]});
    let output = template(&repository("charts/tenure"), &values(&config)).exits(1);
    assert_contains(
        &output.stderr,
        &["config.grants[0].scc: there is no SCC \"anyid\""],
    );
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm")]
fn both_agree_on_mutations_of_keys_and_values() {
    let full = full();
    for seed in 0..rounds(1, 30) {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut mutations = Vec::new();
        for pointer in sample(pointers(&full), 3) {
            if seed == 0 {
                mutations.extend(misspelt(&full, &pointer).map(|config| (pointer.clone(), config)));
            }
            mutations.push((pointer.clone(), corrupted(&full, &pointer, &mut random)));
        }
        let (pointers, configs): (Vec<String>, Vec<Value>) = mutations.into_iter().unzip();
        let refusals = refusals(&configs);
        let mut differences = Vec::new();
        for (index, (pointer, config)) in pointers.iter().zip(&configs).enumerate() {
            let (binary, helm) = (parse(&config.to_string()).err(), refusals.get(&index));
            if binary.is_some() != helm.is_some() {
                differences.push(format!(
                    "{pointer} = {:?}: binary {binary:?}, Helm {helm:?}",
                    config.pointer(pointer)
                ));
            }
        }
        assert!(differences.is_empty(), "seed {seed}: {differences:#?}");
    }
}

#[test]
fn the_mutated_config_has_every_key() {
    let keys = |pointers: Vec<String>| -> BTreeSet<String> {
        pointers
            .iter()
            .map(|pointer| pointer.replace("/items", "/0").replace("/properties", ""))
            .collect()
    };
    let mut in_schema = pointers(&tenure::settings::schema::of_config());
    in_schema.retain(|pointer| pointer.rsplit('/').nth(1) == Some("properties"));
    let (known, used) = (keys(in_schema), keys(pointers(&full())));
    assert!(known.is_subset(&used), "{:?}", known.difference(&used));
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm")]
fn the_command_in_a_scoped_installs_notes_renders_its_webhooks() {
    let folder = tempfile::tempdir().unwrap();
    let values = "{certs: {issuer: static}, config: {namespaces: [team]}}";
    write(folder.path(), "VALUES", values);
    write(folder.path(), "CA_FILE", "a certificate");
    std::os::unix::fs::symlink(repository("charts/tenure"), folder.path().join("CHART")).unwrap();
    let helm = |words: &str| {
        let mut helm = process::tool("helm");
        let words = words.replace("CHART", "./CHART");
        helm.current_dir(&folder).args(words.split_whitespace());
        run(&mut helm, "").exits(0).stdout
    };
    let notes = helm("install tenure CHART -n team -f VALUES --dry-run=client");
    let (_, command) = notes.rsplit_once("  helm ").unwrap();
    let (words, _) = command.split_once('|').unwrap();
    assert_contains(&helm(words), &["kind: ValidatingWebhookConfiguration"]);
}
