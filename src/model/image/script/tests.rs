use super::*;

fn lines(text: &str) -> Vec<String> {
    let describe = |line: ScriptLine| {
        let mark = if line.is_vital { "!" } else { "" };
        let call = [line.program, line.operand].join(" ");
        format!("{} {:?} {}{mark}", line.number, line.action, call.trim())
    };
    Script::read(text).lines.into_iter().map(describe).collect()
}

#[test]
fn only_calls_are_kept_and_only_as_far_as_their_user() {
    let text = r#"#!/usr/bin/env bash
chown app /before
set -Eeo pipefail
# chown in a comment
echo "run; chown app first"; command -v gosu
cat <<-'END'
  su app
END
if [ "$1" = redis ]; then
  find . \! -user redis \
-exec chown redis '{}' +
  /bin/chgrp -R 0 /data ||
true
  if [ -n "$PUID" ]; then chown "$PUID" /data; else chown 7 /data || exit 1; fi
  TOKEN=secret exec gosu redis login secret
  su -c 'login secret' redis
fi
case $1 in su|sudo) ;; esac
set +e; chroot --userspec=1:1 / run "$UID_FILE"; true
"#;
    let expected = [
        "2 ChangesOwner chown app",
        "10 ChangesOwner chown redis!",
        "14 ChangesOwner chown 7!",
        "15 SwitchesUser gosu redis!",
        "16 SwitchesUser su redis!",
        "19 SwitchesUser chroot 1:1",
    ];
    assert_eq!(lines(text), expected);
    let script = Script::read(text);
    assert_eq!(script.interpreter.as_deref(), Some("/usr/bin/env"));
    assert_eq!(script.argument.as_deref(), Some("bash"));
    assert!(!script.tests_user);
}

#[test]
fn of_a_call_only_the_account_is_kept() {
    let cases = [
        ("sudo -S hunter2 x", "sudo"),
        ("sudo curl -u app:hunter2", "sudo"),
        ("sudo -E -u app login hunter2", "sudo app"),
        ("su -phunter2 app", "su app"),
        ("su - -s /bin/sh -lc hunter2 app", "su app"),
        ("runuser --user=app -- login hunter2", "runuser app"),
        ("setpriv --reuid 9 hunter2", "setpriv 9"),
        ("chown --reference=/a hunter2", "chown"),
        ("chown \"$(ask hunter2)\" /a", "chown"),
    ];
    for (text, call) in cases {
        let line = Script::read(text).lines.remove(0);
        assert_eq!([line.program, line.operand].join(" ").trim(), call);
    }
}

#[test]
fn a_path_is_kept_only_if_it_is_sure_to_be_written() {
    let text = r#"#!/bin/sh -e
LOGS=/var/log/app; OTHER=$(mktemp)
echo "a > b" $((1 > 2)) 2>/dev/null >&2 >>"$LOGS/out"
mkdir -p -m 700 "${DATA}/a" "$OTHER/b" && touch c
[ -f /d ] || touch /d
main() { touch /e; }
(touch /f) || true
sed -i 's/<a>/b/' /etc/g
cd /tmp; cp /from h; chmod 700 /i
cp -rt /to /j /k; touch -c /l; mkdir --mode 700 /m; mv /tmp/n /n
grep -q a /o && touch /o
"#;
    let expected = [
        "3 Writes /var/log/app/out!",
        "4 MakesFolder $DATA/a!",
        "4 Writes c!",
        "8 Replaces /etc/g!",
        "9 ChangesMode /i!",
        "10 MakesFolder /m!",
        "10 Replaces /n!",
    ];
    assert_eq!(lines(text), expected);
}

#[test]
fn a_script_tests_its_user_only_if_it_asks_about_itself() {
    let tests = |text| Script::read(text).tests_user;
    let asking = [
        r#"[ "$(id -u)" = 0 ]"#,
        "user=`id -un`",
        "[[ ${EUID} -eq 0 ]]",
        "if am_i_root; then",
    ];
    assert_eq!(asking.map(tests), [true; 4]);
    let others = [
        r#"echo "I am $(id -u)""#,
        "chown $(id -u app) /data",
        "# id -u",
    ];
    assert_eq!(others.map(tests), [false; 3]);
}

#[test]
fn any_text_is_read_to_its_end() {
    let pieces = [
        "\"", "'", "`", "\\", "$", "(", ")", "{", "<<", ">", "&", "|", "\n", "é=", "fi ",
    ];
    let longer = |text: String| pieces.map(|piece| [&*text, piece].concat());
    for text in longer("su app;".into())
        .into_iter()
        .flat_map(longer)
        .flat_map(longer)
    {
        let first = lines(&text).remove(0);
        assert!(first.starts_with("1 SwitchesUser su app"), "{text}");
    }
}

#[test]
fn a_carriage_return_is_part_of_the_interpreter() {
    let script = Script::read("#! /bin/sh\r\nrun\r\n");
    assert_eq!(script.interpreter.as_deref(), Some("/bin/sh\r"));
}
