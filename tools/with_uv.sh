# Sets `uv` to the path of uv, and installs it first if needed. Source this in the checkout.
uv=.venv-uv/bin/uv
if [[ ! -x $uv ]]; then
    # From outside the checkout, where pyenv does not insist on .python-version.
    (cd / && python3 -m venv "$OLDPWD/.venv-uv")
    .venv-uv/bin/pip install --quiet "uv>=0.14"
fi
