# Stops a job while a recall holds what it would publish. Copy it to .github/workflows/.
# It needs the variables HEADWATER_URL and HEADWATER_SOURCE, and the secret HEADWATER_TOKEN.
name: Publish
on: workflow_dispatch
permissions: {}

jobs:
  publish:
    runs-on: ubuntu-latest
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

      - name: Check for holds
        id: holds
        shell: bash
        env:
          HEADWATER_URL: ${{ vars.HEADWATER_URL }}
          HEADWATER_TOKEN: ${{ secrets.HEADWATER_TOKEN }}
        run: |
          code=0
          headwater check daily_sales || code=$?
          case $code in
            0) ;;
            1) echo "::error title=Held by a recall::The log says why, whose it is and what to do." ;;
            *) echo "::error title=Could not check for holds::The log has the cause. Nothing is known to be clean." ;;
          esac
          exit $code

      - name: Publish
        run: echo 'Replace this with what publishes daily_sales.'
