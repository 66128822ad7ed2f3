"""The binary as it is shipped."""

import os
import re
import stat

import pytest
from harness import BUILD, REPOSITORY


@pytest.fixture
def release(user_box):
    if "CMAKE_BUILD_TYPE:STRING=Release" not in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("this is not a release build")
    return user_box


def test_it_is_a_static_pie_without_setuid(user_box):
    headers = user_box.host('readelf -lWd "$AGENTBOX"')
    assert "DYN" in headers and "INTERP" not in headers and "NEEDED" not in headers and "TEXTREL" not in headers
    assert not os.stat(BUILD / "agentbox").st_mode & (stat.S_ISUID | stat.S_ISGID)


def test_its_relocations_are_read_only_and_nothing_is_both_writable_and_executable(user_box):
    headers = user_box.host('readelf -lWd "$AGENTBOX"')
    assert "GNU_RELRO" in headers and "BIND_NOW" in headers
    assert re.search(r"GNU_STACK.* RW ", headers) and " RWE " not in headers


def test_our_own_code_has_canaries_probes_and_checked_calls(release):
    # The libraries' code has them whatever our flags are, so only ours counts.
    ours = release.host("""objdump -dC --no-show-raw-insn "$AGENTBOX" | awk '/>:$/ {ours = /<agentbox::/} ours'""")
    assert "<__stack_chk_fail>" in ours
    assert re.search(r"<__(?!stack)\w+_chk>", ours), "_FORTIFY_SOURCE"
    assert "__glibcxx_assert_fail" in ours
    if os.uname().machine == "x86_64":
        assert re.search(r"sub +\$0x1000,%rsp\n.*\torq? +\$0x0,\(%rsp\)", ours), "-fstack-clash-protection"
        assert "endbr64" in ours


def test_version_is_the_projects(user_box):
    version = re.search(r"project\(agentbox VERSION (\S+)", (REPOSITORY / "CMakeLists.txt").read_text())[1]
    assert user_box.agentbox("--version").stdout == f"agentbox {version}\n"


def test_help_opens_with_examples(user_box):
    assert "agentbox run -- " in "".join(user_box.agentbox("--help").stdout.splitlines()[:5])
