//! Files are read as kubectl reads them.

use tenure::yaml::SourceFile;

use crate::support::*;

pub const PRIVILEGED: &str = "\
apiVersion: v1
kind: Pod
metadata:
  name: web # é
spec:
  containers:
  - name: app
    securityContext:
      privileged: true
";

pub fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}"
        .encode_utf16()
        .chain(text.encode_utf16())
        .flat_map(to_bytes)
        .collect()
}

#[test]
fn the_reader_and_the_command_line_agree_with_kubectl() {
    for case in json_lines(&repository("tests/conformance/yaml.jsonl")) {
        let written = text(&case["text"]);
        let read = read_objects(&SourceFile::decode("-", written.as_bytes()).text);
        assert_eq!(
            json!(read.as_ref().ok()),
            case["objects"],
            "{}: {read:?}",
            case["id"]
        );

        let verdicts = |input: &str| {
            let output = tenure("check --uid-range 1000650000/10000 --format json -", input);
            let of = |result: &Value| json!([result["name"], result["allowed"], result["patch"]]);
            (
                output.code,
                items(&output.json()["results"])
                    .iter()
                    .map(of)
                    .collect::<Vec<_>>(),
            )
        };
        match case["objects"].as_array() {
            Some(objects) => {
                assert_eq!(
                    verdicts(written),
                    verdicts(&stream(objects)),
                    "{}",
                    case["id"]
                )
            }
            None => assert_eq!(verdicts(written).0, 2, "{}", case["id"]),
        }
    }
}

#[test]
fn a_file_as_windows_saves_it_gives_the_clean_files_report() {
    let clean = tenure("check -", PRIVILEGED).exits(1).stdout;
    let crlf = PRIVILEGED.replace('\n', "\r\n");
    for saved in [
        crlf.clone().into_bytes(),
        format!("\u{feff}{crlf}").into_bytes(),
        utf16(&crlf, u16::to_le_bytes),
        utf16(&crlf, u16::to_be_bytes),
    ] {
        assert_eq!(tenure("check -", saved).exits(1).stdout, clean);
    }
}

#[test]
fn input_past_a_limit_is_refused_clearly() {
    let head = "apiVersion: v1\nkind: ConfigMap\n";
    let laughs: String = (1..30)
        .map(|level| {
            format!(
                "l{level}: &l{level} [{}]\n",
                format!("*l{},", level - 1).repeat(9)
            )
        })
        .collect::<Vec<_>>()
        .concat();
    let deep_aliases: String = (1..300)
        .map(|level| format!("l{level}: &l{level} [*l{}]\n", level - 1))
        .collect::<Vec<_>>()
        .concat();
    let containers = json!({"containers": vec![json!({}); 10_001]});
    // Each of these documents is within the limit when it stands alone.
    let swelling = format!(
        "{head}l0: &l0 lol\n{}---\n",
        laughs.split_inclusive('\n').take(2).collect::<String>()
    );
    tenure("check -", &swelling).exits(0);
    let cases = [
        (
            swelling.repeat(4_000),
            2,
            "aliases expand the document past the limit",
        ),
        (
            format!("{head}l0: &l0 lol\n{laughs}"),
            2,
            "aliases expand the document past the limit",
        ),
        (
            format!("{head}l0: &l0 lol\n{deep_aliases}"),
            2,
            "limit of 200 levels",
        ),
        (
            format!("{head}data:\n{}x", "- ".repeat(100_000)),
            2,
            "limit",
        ),
        (format!("{head}data: {}", "[".repeat(100_000)), 2, "limit"),
        (
            format!(
                "{{\"kind\": {}{}}}",
                "[".repeat(100_000),
                "]".repeat(100_000)
            ),
            2,
            "limit of 200 levels",
        ),
        (
            pod("app", "p", containers).to_string(),
            1,
            "limit of 10000 items",
        ),
    ];
    for (input, code, expected) in cases {
        assert_contains(&tenure("check -", input).exits(code).stdout, &[expected]);
    }
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len((256 << 20) + 1).unwrap();
    assert_contains(
        &tenure(&format!("check {}", huge.path().display()), "")
            .exits(2)
            .stderr,
        &["limit of 256 MiB"],
    );
}

#[test]
fn text_that_kubectl_would_drop_or_refuse_is_pointed_out() {
    let after_end = format!("{}...\n{PRIVILEGED}", PRIVILEGED.replace("true", "false"));
    assert_contains(
        &tenure("check -", after_end).exits(0).stdout,
        &["warning[input/ignored]"],
    );
    assert_contains(
        &tenure("check -", format!("--- {PRIVILEGED}"))
            .exits(2)
            .stdout,
        &["only a comment after ---"],
    );
    assert_contains(
        &tenure("check -", PRIVILEGED.replace("kind: Pod\n", ""))
            .exits(2)
            .stdout,
        &["has no kind"],
    );
}

#[test]
fn no_field_hides_behind_what_only_yaml_1_1_reads() {
    let with = |line: &str| {
        format!("apiVersion: v1\nkind: Pod\nspec:\n  containers: [{{name: app}}]\n  {line}\n")
    };
    for odd_break in ['\u{85}', '\u{2028}', '\u{2029}'] {
        let output = tenure(
            "check -",
            with(&format!("# note{odd_break}  hostPID: true")),
        )
        .exits(2);
        assert_contains(&output.stdout, &["as a line break", "-:5:9"]);
        tenure(
            "check -",
            with(&format!("hostname: 'a{odd_break}b' # note{odd_break}")),
        )
        .exits(0);
    }
    for key in ["<<", "!!merge \"<<\"", "! \"<<\""] {
        tenure("check -", with(&format!("{key}: {{hostPID: true}}"))).exits(1);
    }
    tenure("check -", with("\"<<\": {hostPID: true}")).exits(0);
}
