name: Tenure check
description: Say whether a cluster would admit your manifests, Helm charts and Kustomizations
branding: {icon: shield, color: blue}

inputs:
  paths:
    description: The files, folders, charts and Kustomizations to check, one on each line
    default: .
  args:
    description: More flags for `tenure check`, one on each line, such as --namespace=shop
  sarif-file:
    description: Write a SARIF report to this file, in place of annotations
  version:
    description: The release to run, such as 1.2.3. By default, the one that this Action is part of
  sha256:
    description: The SHA-256 that the archive must have. By default, the one in the release's SHA256SUMS
  download-url:
    description: The HTTPS address of a mirror, which has each release's files under /vVERSION/

outputs:
  exit-code:
    description: 0 if all is admitted, 1 if something is denied, and 2 if Tenure could not check
    value: ${{ steps.check.outputs.exit-code }}

# Inputs reach the scripts only through `env`. In `run`, the shell would read them as code.
runs:
  using: composite
  steps:
  - name: Install Tenure
    shell: bash
    run: bash "${GITHUB_ACTION_PATH//\\//}/action/install.sh"
    env:
      ACTION_REPOSITORY: ${{ github.action_repository }}
      INPUT_VERSION: ${{ inputs.version }}
      INPUT_SHA256: ${{ inputs.sha256 }}
      INPUT_DOWNLOAD_URL: ${{ inputs.download-url }}
  - name: Check
    id: check
    shell: bash
    run: bash "${GITHUB_ACTION_PATH//\\//}/action/check.sh"
    env:
      INPUT_PATHS: ${{ inputs.paths }}
      INPUT_ARGS: ${{ inputs.args }}
      INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
