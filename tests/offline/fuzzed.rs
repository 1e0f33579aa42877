//! The fuzzers' seeds, and every input that they found a fault with.

#[path = "../fuzz/targets.rs"]
mod targets;

#[test]
fn the_fuzzers_inputs_pass() {
    for (directory, target) in [
        ("reviews", targets::review as fn(&[u8])),
        ("manifests", targets::manifest),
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
