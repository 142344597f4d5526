# Stops a pull request while what a model reads has broken since its baseline. Copy it to .github/workflows/.
# It needs the variables HEADWATER_URL and HEADWATER_SOURCE, and the secret HEADWATER_TOKEN.
name: Deploy gate
on: pull_request
permissions: {}

# Otherwise an older run could finish last, and overwrite the comment.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      pull-requests: write
    steps:
      # The runner's own Python may be one that Headwater does not support.
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version: "3.12"
          update-environment: false

      - name: Install Headwater
        env:
          PYTHON: ${{ steps.python.outputs.python-path }}
          # A wheel's address, or git+https://... of your copy.
          HEADWATER_SOURCE: ${{ vars.HEADWATER_SOURCE }}
        run: pipx install --python "$PYTHON" "$HEADWATER_SOURCE"

      - name: Check the models
        id: gate
        shell: bash
        env:
          HEADWATER_URL: ${{ vars.HEADWATER_URL }}
          HEADWATER_TOKEN: ${{ secrets.HEADWATER_TOKEN }}
          GITHUB_TOKEN: ${{ github.token }}
        # Name this repository's models in place of --all.
        run: |
          code=0
          headwater gate check --all --comment --markdown >> "$GITHUB_STEP_SUMMARY" || code=$?
          case $code in
            0) ;;
            1) echo "::error title=A model is blocked::The job's summary says what changed, and how to ask for an exemption." ;;
            *) echo "::error title=Could not check the models::The job's summary has the cause. They are not known to be safe." ;;
          esac
          exit $code
