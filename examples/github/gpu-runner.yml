# An acceptance job for a self-hosted GPU runner. Copy it to .github/workflows/, and actionlint.yaml to .github/.
# All that the job does is in the plan, so `proctor plan gpu` does the same at a desk.
name: GPU acceptance

on:
  # Only when a maintainer adds the label: a pull request's code runs on your machine. After a push, add it again.
  pull_request:
    types: [labeled]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      full:
        description: Run the optional steps too
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  acceptance:
    if: github.event_name != 'pull_request' || github.event.label.name == 'gpu'
    runs-on: [self-hosted, linux, gpu]
    concurrency:
      group: gpu-acceptance-${{ github.ref }}
      cancel-in-progress: ${{ github.event_name == 'pull_request' }}
    timeout-minutes: 130 # beyond the deadline below, so that proctor ends the run and reports
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install
        run: | # requirements-test.txt names pytest-proctor
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install -r requirements-test.txt
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"

      - name: Let proctor take the stacks of the tests' child processes
        run: sudo -n sysctl kernel.yama.ptrace_scope=0
        continue-on-error: true # without sudo, set it once on the runner, in /etc/sysctl.d/

      - name: Run the plan
        env:
          FULL: ${{ (github.event_name == 'schedule' || inputs.full) && 'yes' || '' }}
        # With exec, a cancellation reaches proctor and not just the shell.
        run: exec proctor plan gpu ${FULL:+--full} --deadline 120m --json reports/summary.json --junitxml reports/junit.xml

      - name: Keep the reports, the logs and the artifacts
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gpu-acceptance-${{ github.run_attempt }}
          path: |
            reports/
            .proctor/runs/
          include-hidden-files: true
