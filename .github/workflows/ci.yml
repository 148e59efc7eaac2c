name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: rustup toolchain install 1.95 --component clippy,rustfmt --profile minimal && rustup default 1.95
      - run: .ci/run
        env:
          CHROMIUM: /usr/bin/google-chrome
