# A tag publishes a release. A run by hand builds and tries the same things, and publishes nothing.
# The work is in release/, where tests/release/run.sh can run it. See docs/releasing.md.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  binary:
    strategy:
      fail-fast: false
      matrix:
        include:
        - {platform: linux-amd64, runner: ubuntu-24.04}
        - {platform: linux-arm64, runner: ubuntu-24.04-arm}
        - {platform: darwin-amd64, runner: macos-15-intel}
        - {platform: darwin-arm64, runner: macos-15}
        - {platform: windows-amd64, runner: windows-2025}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
    - uses: actions/checkout@v7
      with: {persist-credentials: false}
    - name: Check the tag before the long build
      if: github.event_name == 'push'
      run: release/notes.sh "$GITHUB_REF_NAME"
    - name: Install Rust
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --no-self-update
        rustup override set "$version"
    - name: Install Helm and kubectl, which the other runners have
      if: runner.os == 'macOS'
      run: brew install helm kubernetes-cli
    - name: Build, try and pack the binary
      run: |
        binary=$(release/build.sh "$PLATFORM")
        release/smoke.sh "$binary"
        release/archive.sh "$PLATFORM" "$binary" dist
    - uses: actions/upload-artifact@v7
      with:
        name: ${{ matrix.platform }}
        path: dist/
        if-no-files-found: error

  publish:
    needs: binary
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    steps:
    - uses: actions/checkout@v7
      with: {persist-credentials: false}
    - uses: actions/download-artifact@v8
      with: {path: dist, merge-multiple: true}
    - name: Name the repositories, which must be in lower case
      run: |
        echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
        echo "CHARTS=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts" >>"$GITHUB_ENV"
    - name: Build the images and the chart
      run: |
        release/tools.sh "$RUNNER_TEMP/tools"
        release/images.sh dist "$RUNNER_TEMP/tools" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
        PATH="$RUNNER_TEMP/tools/amd64:$PATH" release/chart.sh dist "$IMAGE"
        release/checksums.sh dist
      env:
        BUILDAH_ISOLATION: chroot
    - name: Push the images and the chart
      if: github.event_name == 'push'
      run: |
        PATH="$RUNNER_TEMP/tools/amd64:$PATH"
        buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$TOKEN"
        helm registry login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$TOKEN"
        release/push.sh dist "$IMAGE" "$CHARTS"
      env:
        TOKEN: ${{ github.token }}
    - name: Create the release
      if: github.event_name == 'push'
      run: |
        release/notes.sh "$GITHUB_REF_NAME" >"$RUNNER_TEMP/notes.md"
        gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --prerelease="$IS_PRERELEASE" \
          --title "$GITHUB_REF_NAME" --notes-file "$RUNNER_TEMP/notes.md"
      env:
        GH_TOKEN: ${{ github.token }}
        IS_PRERELEASE: ${{ contains(github.ref_name, '-') }}

  action:
    needs: publish
    # The Action sends no token, so it can download only from a public repository.
    if: github.event_name == 'push' && !github.event.repository.private
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 10
    steps:
    - uses: actions/checkout@v7
      with: {persist-credentials: false}
    - name: Check a pod that must be denied
      id: tenure
      uses: ./
      with:
        paths: tests/release/repository/plain
        sarif-file: tenure.sarif
      continue-on-error: true
    - run: test "$EXIT_CODE" = 1 && grep -q scc/runAsUser tenure.sarif
      env:
        EXIT_CODE: ${{ steps.tenure.outputs.exit-code }}
