"""Each add-on installs a published package, with this machine's own settings. Nothing here uploads."""

import os

import pytest
from package_tools import pins_for, tools  # noqa: F401  (a fixture)

CASES = {
    "npm": (["registry.npmjs.org"], "npm install --no-audit ms@2.1.3 >&2; node -p 'require(\"ms\")(\"1s\")'", "1000"),
    "pypi": (["pypi.org", "files.pythonhosted.org"], "pip install -q -t lib six==1.16.0; cd lib; python3 -c 'import six; print(six.__version__)'", "1.16.0"),
    "cargo": (["index.crates.io", "static.crates.io"],
              "cargo init -q --name a; cargo add -q itoa@=1.0.11; echo 'fn main() { print!(\"{}\", itoa::Buffer::new().format(7)) }' > src/main.rs; cargo run -q", "7"),
    "go": (["proxy.golang.org", "sum.golang.org"], "go mod init a; go get github.com/google/uuid@v1.6.0; go list -m github.com/google/uuid", "github.com/google/uuid v1.6.0"),
    "maven": (["repo.maven.apache.org"], "mvn -q -B dependency:copy -Dartifact=org.hamcrest:hamcrest-core:1.3 -DoutputDirectory=lib >&2; ls lib", "hamcrest-core-1.3.jar"),
    "conda": (["conda.anaconda.org"], "micromamba create -q -y -p ~/env -c conda-forge tzdata >&2; ls ~/env/share/zoneinfo/Europe | grep Paris", "Paris"),
    "apt": (["deb.debian.org"], "apt-get update >&2; apt-get download hello >&2; dpkg -x hello*.deb ~; ~/usr/bin/hello", "Hello, world!"),
    "huggingface": (["huggingface.co"], "python -c 'import huggingface_hub as hub, json; "
                    "print(json.load(open(hub.hf_hub_download(\"distilbert/distilgpt2\", \"config.json\")))[\"model_type\"])'", "gpt2")}


@pytest.mark.parametrize("profile", CASES)
def test_a_published_package_installs(tools, profile):
    hosts, line, expected = CASES[profile]
    own = {**os.environ, "PATH": tools.env["PATH"], "XDG_STATE_HOME": str(tools.home / "state")}
    assert tools.out(f"set -e; {line}", "-p", profile, *pins_for(*hosts), *tools.with_tools, env=own, timeout=600).strip() == expected
