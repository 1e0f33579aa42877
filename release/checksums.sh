#!/usr/bin/env bash
# Usage: checksums.sh DIST
# Lists the archives and the chart in DIST/SHA256SUMS.
set -euo pipefail
cd "$1"
sha256sum tenure-* >SHA256SUMS
