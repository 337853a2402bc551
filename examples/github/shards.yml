# A suite in four shards. Make `merge` the required check. Each job installs proctor from requirements-test.txt.
name: tests
on: [push, pull_request]
permissions:
  contents: read
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        k: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - run: pip install -r requirements-test.txt
      - run: exec proctor run --shard ${{ matrix.k }}/4 --json shard-${{ matrix.k }}.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.k }}
          path: shard-${{ matrix.k }}.json
          overwrite: true
  merge:
    needs: shard
    if: always() # GitHub counts a skipped job as a success
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: pip install -r requirements-test.txt
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          merge-multiple: true
      - run: proctor merge shard-*.json --junitxml junit.xml
