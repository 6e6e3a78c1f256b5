# Sourced by the other scripts: `use_environment [EXTRAS]` installs the checkout into .venv and puts it on the PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# pip is told not to compile, since most of torch is never imported. Python has to keep what it does compile.
unset PYTHONDONTWRITEBYTECODE

make_environment() {
    [ -d "$1" ] || "${PYTHON:-$(command -v "python$(< .python-version)" || echo python3)}" -m venv "$1"
    export PATH="$1/bin:$PATH"
}

use_environment() {
    make_environment "$PWD/.venv"
    local stamp=".venv/installed-${1-}"
    if [ ! "$stamp" -nt pyproject.toml ] || [ ! "$stamp" -nt constraints.txt ]; then
        echo "Installing convlet${1:+[$1]} into .venv" >&2
        python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".${1:+[$1]}"
        touch "$stamp" .venv/installed-  # Any extra brings the plain install too.
    fi
}
