# A GitHub Actions workflow that tracks main and judges each pull request against it.
# Copy it to .github/workflows/. The history lives in the Actions cache, which only main writes.
name: benchmarks
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency: benchmarks-${{ github.ref }}

jobs:
  measure:
    runs-on: ubuntu-latest
    defaults:
      run:
        shell: bash
    env:
      RECORD: --history history.jsonl --host ci --commit ${{ github.sha }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/cache/restore@v4
        with:
          path: history.jsonl
          key: history-${{ github.run_id }}
          restore-keys: history-
      # Shared runners drift, so the parent commit is measured in turns with this one.
      - name: Build both commits
        run: |
          git checkout --quiet HEAD^
          cargo build --release --bin zabra
          cp target/release/zabra "$RUNNER_TEMP/baseline"
          git checkout --quiet -
          cargo build --release
      - name: Measure
        run: |
          read -ra record <<< "$RECORD"
          target/release/zabra-bench compare --systems zabra,baseline --baseline "$RUNNER_TEMP/baseline" \
            --scenarios none --rounds 15 --seconds 0.5 "${record[@]}"
          cargo bench --workspace
          target/release/zabra-bench import-criterion "${record[@]}"
      - if: github.event_name == 'push'
        uses: actions/cache/save@v4
        with:
          path: history.jsonl
          key: history-${{ github.run_id }}
      - run: target/release/zabra-bench dashboard --history history.jsonl
      - uses: actions/upload-artifact@v4
        with:
          name: dashboard
          path: |
            dashboard.html
            history.jsonl
      - name: Fail on a regression
        run: target/release/zabra-bench check --history history.jsonl | tee "$GITHUB_STEP_SUMMARY"
