"""Usage: notices.py TARGET FOLDER

Writes FOLDER/LICENSE-THIRD-PARTY: the licence files of all that is linked into the binary for
TARGET, such as x86_64-unknown-linux-gnu. Fails on a crate whose terms it can't give.
"""

import html
import json
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOTICE_NAME = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
# A package may offer one of these among others, and needs no more than Tenure's own LICENSE.
APACHE = re.compile(r"(.* OR |.*/)?Apache-2\.0( OR .*|/.*)?")
# Where Debian, Ubuntu and Fedora keep them.
GLIBC_FILES = [
    "usr/share/doc/libc6/copyright",
    "usr/share/common-licenses/LGPL-2.1",
    "usr/share/licenses/glibc/*",
]
RULE = "=" * 100


@dataclass
class Part:
    """Something that is linked in."""

    title: str
    licence: str
    source: str
    texts: list[str]


def run(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace").strip()


def notices_in(folder: Path) -> list[str]:
    """At any depth, as a crate may bring a C library with a licence of its own."""
    files = (path for path in sorted(folder.rglob("*")) if NOTICE_NAME.match(path.name))
    return [read(path) for path in files if path.is_file() and path.suffix != ".rs"]


def crates(target: str) -> list[Part]:
    # Unlike `cargo metadata`, this leaves out what only the tests and the build use.
    tree = run("cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", f"--target={target}")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(run("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={target}"))
    parts = [
        Part(
            title=f"{package['name']} {package['version']}",
            licence=package["license"] or "see its files",
            source=package["repository"] or f"https://crates.io/crates/{package['name']}",
            texts=notices_in(Path(package["manifest_path"]).parent),
        )
        for package in metadata["packages"]
        if package["source"] and (package["name"], f"v{package['version']}") in linked
    ]
    # Some crates are published without the file that their repository has.
    by_source = {(part.source, part.licence): part.texts for part in parts if part.texts}
    for part in parts:
        part.texts = part.texts or by_source.get((part.source, part.licence), [])
        if not part.texts and APACHE.fullmatch(part.licence) and " AND " not in part.licence:
            part.texts = ["These come with no licence file. The Apache License 2.0 is in the file LICENSE."]
        if not part.texts:
            sys.exit(f"error: {part.title} is under {part.licence}, and comes with no licence file")
    return parts


def runtimes(target: str) -> list[Part]:
    """The libraries that the toolchain links in. Their notices are the build machine's."""
    sysroot = Path(run("rustc", "--print=sysroot").strip())
    pages = sysroot.glob("share/doc/rust/COPYRIGHT-library.html")
    plain = [html.unescape(re.sub(r"<[^>]*>", "", read(page))) for page in pages]
    texts = [re.sub(r"\n\s*\n", "\n\n", text).strip() for text in plain]
    parts = [Part("Rust's standard library", "MIT OR Apache-2.0", "https://github.com/rust-lang/rust", texts)]
    if target.endswith("linux-gnu"):
        texts = [read(path) for pattern in GLIBC_FILES for path in sorted(Path("/").glob(pattern))]
        parts.append(Part("The GNU C Library", "LGPL-2.1-or-later", "https://sourceware.org/glibc/", texts))
    for part in parts:
        if not part.texts:
            print(f"warning: {part.title} has no licence file on this machine", file=sys.stderr)
    return parts


def document(parts: list[Part]) -> str:
    """A list of the parts, and then each text once, below the parts that it comes with."""
    users: defaultdict[str, list[str]] = defaultdict(list)
    for part in parts:
        for text in dict.fromkeys(part.texts):
            users[text].append(part.title)
    sections = ["Tenure's binary holds the following. Their licences and notices come after this list."]
    sections.append("\n".join(f"{part.title} ({part.licence}) {part.source}" for part in parts))
    sections += ["\n".join([RULE, *titles, RULE, "", text]) for text, titles in users.items()]
    return "\n\n".join(sections) + "\n"


def main(target: str, folder: str) -> None:
    text = document(crates(target) + runtimes(target))
    (Path(folder) / "LICENSE-THIRD-PARTY").write_bytes(text.encode())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
