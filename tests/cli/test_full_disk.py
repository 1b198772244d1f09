import resource

from support.projects import shell


def no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def test_init_leaves_no_empty_file_that_the_next_init_would_keep(project):
    failed = project.goppi("init", "--example", preexec_fn=no_room, exit_code=2)
    assert failed.stderr == "goppi: File too large\n"
    assert project.json("init", "--example")["kept"] == []


def test_a_suite_that_could_not_start_is_not_the_latest(project):
    project.goppi("init", "--example")
    suite = project.json("run", "--repeat", 1, "--case", "korean")
    project.goppi("run", preexec_fn=no_room, exit_code=2)
    assert project.json("report", "latest")["suite_id"] == suite["suite_id"]


def test_stats_need_no_room_for_their_cache(project):
    project.decide(shell("ls"))
    assert project.json("stats", preexec_fn=no_room)["total"]["calls"] == 1
