from concurrent.futures import ThreadPoolExecutor

from goppi.hosts.notes import editing_notes, read_notes


def test_a_reader_never_misses_notes_that_another_hook_is_saving(site):
    store = site.harness().store

    def save(times):
        for _ in range(times):
            with editing_notes(store, "session") as notes:
                notes.is_paused = True

    save(1)
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(save, 500)
        while not saving.done():
            assert read_notes(store, "session").is_paused
        saving.result()
