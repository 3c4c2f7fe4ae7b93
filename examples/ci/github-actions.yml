# Save as .github/workflows/quantize.yml, and set these in the repository:
#   variable QUANTRY_SOURCE   where pip finds Quantry: git+https://…@TAG, or the URL of a wheel
#   variable QUANTRY_URL      the service; without it the runner does the work
#   secret   QUANTRY_API_KEY  from `quantry keys create`
name: Quantize

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

jobs:
  quantize:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install Quantry
        env:
          QUANTRY_SOURCE: ${{ vars.QUANTRY_SOURCE }}
        run: python -m pip install "${QUANTRY_SOURCE:?Set the variable QUANTRY_SOURCE}"

      - name: Quantize
        env:
          QUANTRY_URL: ${{ vars.QUANTRY_URL }}
          QUANTRY_API_KEY: ${{ secrets.QUANTRY_API_KEY }}
        run: |
          mkdir -p results
          # To set a baseline, or to accept a change, commit results/report.json as baseline.json.
          if [ -f baseline.json ]; then set -- --baseline baseline.json; fi
          quantry quantize model.onnx --data samples.npz --scheme int8 --budget sqnr_db=25 \
            --name "$GITHUB_REPOSITORY" --tag "commit=$GITHUB_SHA" \
            -o results/model.onnx --report results/report.json --junit results/junit.xml \
            --markdown results/summary.md --html results/report.html "$@"

      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('results/summary.md') != '' }}
        run: cat results/summary.md >> "$GITHUB_STEP_SUMMARY"

      # The token of a pull request from a fork may not comment.
      - name: Comment on the pull request
        if: >-
          !cancelled() && hashFiles('results/summary.md') != ''
          && github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file results/summary.md --edit-last --create-if-none

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: quantry
          path: results
