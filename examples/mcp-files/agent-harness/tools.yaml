# The server marks write_file and edit_file as destructive, so they wait for approval without an entry here.
tools:
  move_file: forbidden
