"""A real distribution as the root, under each isolation that has mounts."""

from image_support import debian_archive, import_debian  # noqa: F401 (a fixture)
from test_conformance import isolation, kernel, wall  # noqa: F401

REPORT = """
import os, sys
open("/tmp/scratch", "w").close()
print(sys.version_info[0], open("note").read(), os.path.exists("/usr/bin/git"), os.system("touch /usr/bin/new") == 0)
"""


def test_debians_python_runs_from_an_image(user_box, debian_archive, wall):
    box = user_box
    box.write("note", "project")
    done = box.python(REPORT, "--image", import_debian(box, debian_archive), *wall)
    assert (done.returncode, done.stdout) == (0, "3 project False False\n"), done.stderr
