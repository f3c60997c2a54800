"""The boundary suite again, as root in an image."""

import pytest

import test_files
import test_lifetime
import test_network
import test_process
import test_replacement
import test_restrictions
from harness import take_ids_away
from kernel import HAS_IDS

LEFT_OUT = {
    # They need the host's programs or its system view.
    "test_a_cmake_project_builds_without_configuration",
    "test_node_python_git_and_npm_need_no_settings",
    "test_psql_reaches_an_allowed_host_and_a_host_port",
    "test_ssh_reaches_an_allowed_host_despite_system_includes",
    "test_debuggers_and_threads_work",
    "test_a_command_outside_the_view_names_the_flag_or_profile_that_shows_it",
    "test_a_user_of_a_directory_service_has_a_name",
    # Root has capabilities, can write /, and finds a hidden folder empty. test_images.py has their counterparts.
    "test_every_namespace_is_new_and_no_privilege_is_left",
    "test_private_directories_start_empty_and_leave_nothing",
    "test_hutchs_own_files_are_out_of_reach_under_any_grant",
    # They have two runs at once.
    "test_500_launches_killed_at_random_moments_leave_nothing",
    "test_a_replaced_file_is_covered_again",
    # They start hutch in a user namespace that has no subordinate ids.
    "test_a_run_is_told_when_it_reaches_the_default_limit",
    "test_the_exit_checks_run_though_the_command_used_up_the_processes",
}


@pytest.fixture(autouse=True)
def as_root_in_an_image(host, debian):
    if not HAS_IDS:
        take_ids_away(host)
    host.profile("workspace", f'base = true\ninclude = ["workspace"]\nimage.source = "{debian}"\nprocess.root = true\n')
    yield
    host.close()
    host.hutch("gc", "--images")


def test_this_is_root_in_the_image(host):
    assert host.out("id -u; touch /usr/new; command -v make || echo none") == "0\nnone"


for module in (test_files, test_lifetime, test_network, test_process, test_replacement, test_restrictions):
    for name, value in vars(module).items():
        if hasattr(value, "_pytestfixturefunction") or name.startswith("test_") and name not in LEFT_OUT:
            globals()[name] = value
