#!/usr/bin/env bash
# The Action's second step: runs `tenure check`, and exits as that does.
# action.yml passes the inputs as variables. No shell ever reads their text as code.
set -euo pipefail

declare -a arguments=()

# Each line that isn't blank is one argument, without the spaces around it.
add_lines() {
  local line
  while read -r line; do
    [[ -z $line ]] || arguments+=("$line")
  done <<<"${1//$'\r'/}"
}

# Usage: check FORMAT
check() {
  tenure check "--format=$1" "${arguments[@]}"
}

add_lines "${INPUT_ARGS:-}"
arguments+=(--)
add_lines "${INPUT_PATHS:-}"

declare -i status=0
if [[ -z ${INPUT_SARIF_FILE:-} ]]; then
  check github || status=$?
else
  # The report moves into place afterwards, so that the check doesn't come across it.
  declare report
  report=$(mktemp)
  trap 'rm -f "$report"' EXIT
  rm -f -- "$INPUT_SARIF_FILE"
  check sarif >"$report" || status=$?
  if ((status <= 1)); then
    mkdir -p -- "$(dirname -- "$INPUT_SARIF_FILE")"
    cat "$report" >"$INPUT_SARIF_FILE"
  elif [[ -s $report ]]; then
    # Code scanning closes the alerts that a report lacks, so a partial one is not kept. These say what failed.
    check github 2>/dev/null || true
  fi
fi
echo "exit-code=$status" >>"$GITHUB_OUTPUT"
exit "$status"
