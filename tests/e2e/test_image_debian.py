"""A real distribution as the root, under each isolation that has mounts."""

import json

import pytest
from harness import require
from image_support import debian_archive, import_debian  # noqa: F401 (a fixture)

REPORT = """
import json, os, sys
open("/tmp/scratch", "w").close()
print(json.dumps([sys.version_info[0], open("note").read(), os.path.exists("/usr/bin/git"), os.access("/usr/bin", os.W_OK)]))
"""


@pytest.mark.parametrize("isolation", ["namespace", "gvisor"])
def test_debians_python_runs_from_an_image(box, debian_archive, isolation):
    if isolation == "gvisor":
        require("runsc")
    box.write("note", "from the project")
    done = box.python(REPORT, "--image", import_debian(box, debian_archive), "--isolation", isolation)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [3, "from the project", False, False]
