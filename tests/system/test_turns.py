import threading

from support.waiting import wait_until

from goppi.system.turns import WORKING_AT_ONCE, SharedMachine, TrialTurns, on_a_core, put_off


def test_waits_put_off_the_deadline_and_count_once_when_they_overlap():
    times = iter([10, 17])
    with (turns := TrialTurns(clock=lambda: next(times))).taken():
        turns.deadline = 100
        with turns.waiting(), turns.waiting():
            assert turns.is_waiting
        assert (put_off(100), turns.newly_waited(), turns.newly_waited()) == (107, 7, 0)
    assert put_off(100) == 100


def test_a_trial_that_never_returns_can_be_made_to_give_up_its_place():
    machine = SharedMachine(lambda: None)
    *stuck, last = [TrialTurns(machine) for _ in range(WORKING_AT_ONCE + 1)]
    for trial in stuck:
        machine.working.take(trial)
    (thread := threading.Thread(target=machine.working.take, args=[last], daemon=True)).start()
    wait_until(lambda: last.is_waiting)
    stuck[0].end()
    thread.join(30)
    assert machine.working.holders == {*stuck[1:], last}


def test_a_trial_leaves_its_place_for_a_model_unless_it_holds_a_core():
    machine = SharedMachine(lambda: None)
    with (trial := TrialTurns(machine)).taken():
        with trial.asking_a_model(), trial.being_answered():
            assert (machine.working.holders, machine.room) == (set(), WORKING_AT_ONCE + 1)
        with on_a_core(), on_a_core(), trial.asking_a_model():
            assert machine.working.holders == machine.cores.holders == {trial}
    assert machine.working.holders == machine.cores.holders == set()


def test_brief_work_that_gets_stuck_stops_nobody_else():
    machine, done = SharedMachine(lambda: None), threading.Event()

    def work():
        with machine.undisturbed():
            done.set()

    with machine.undisturbed():
        threading.Thread(target=work, daemon=True).start()
        assert done.wait(30)
