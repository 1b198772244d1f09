# The shell's own commands, wrappers and interpreters.
programs:
  cd pushd popd: {analyzer: cd}
  echo printf: {analyzer: echo}
  "pwd true false : which dirname basename realpath readlink": {analyzer: which}
  "test [": {analyzer: test}
  read: {analyzer: read, takes_value: -a -d -i -n -N -p -t -u}
  mapfile readarray getopts let: {analyzer: read, takes_value: -d -n -s -u}
  set shift: {analyzer: set}
  eval: {analyzer: eval}
  source .: {analyzer: source}
  sh bash zsh dash ksh ash mksh yash fish csh tcsh nu xonsh elvish: {analyzer: shell}
  trap: {analyzer: trap}
  exit return break continue wait sleep jobs type hash shopt ulimit umask alias unalias disown fg bg: read
  history:
    tier: read
    rules:
      - {match: -c|-d, tier: irreversible, summary: erases the shell's history}
  env: {analyzer: env, wraps: 0, takes_value: -u --unset -S --split-string, chdir: -C --chdir}
  xargs: {analyzer: xargs, wraps: 0, takes_value: -I -J -n -P -L -d -E -s -a --arg-file --max-args --max-procs --delimiter}
  parallel: {analyzer: xargs, wraps: 0, takes_value: -j --jobs -n -N -I -a -S --arg-file --colsep --timeout --joblog}
  command:
    wraps: 0
    rules:
      - {match: -v|-V, analyzer: which}
  sudo doas pkexec run0:
    wraps: 0
    takes_value: -u -g -h -p -r -t -U -C --user --group
    chdir: -D --chdir
    rules:
      - {match: -e|--edit, edits: all}
      - {match: -l|--list, tier: read}
      - {match: -s|-i|--shell|--login, wraps: 0, joins: true}
  su runuser: {script: -c --command, wraps: 1, joins: true, takes_value: -s -g -u}
  builtin arch nohup setsid busybox toybox chronic unbuffer caffeinate noglob coproc torsocks proxychains fakeroot: {wraps: 0}
  exec: {wraps: 0, takes_value: -a}
  time gtime: {wraps: 0, takes_value: -f --format, writes: -o}
  nice ionice stdbuf: {wraps: 0, takes_value: -n -c -i -o -e}
  timeout gtimeout: {wraps: 1, takes_value: -s -k --signal --kill-after}
  taskset chrt gosu su-exec faketime: {wraps: 1}
  shx: {wraps: 0}
  chroot: {wraps: 1, remote: true}
  flock:
    wraps: 1
    script: -c --command
    takes_value: -w -E --timeout
  strace ltrace valgrind xvfb-run systemd-run nsenter unshare firejail sshpass cross-env dotenv dotenvx entr:
    {wraps: 0, takes_value: -e -o -p -s -f -t -u --unit}
  watch: {wraps: 0, joins: true, takes_value: -n --interval}
  watchexec: {wraps: 0, joins: true, takes_value: -e -w -i -f --exts --watch}
  expect gdb lldb: {tier: reversible, analyzer: escapes, takes_value: -c -ex}
  script: {script: -c --command, wraps: 1}
  hyperfine concurrently: {script: all --prepare --cleanup --setup, takes_value: -w --warmup -r --runs -n --export-json}
  at batch: {tier: reversible, summary: schedules a command, wraps: 9, joins: true}
  screen: {tier: reversible, wraps: 0, takes_value: -S -X -r}
  tmux:
    tier: reversible
    global_options: -L -S -f
    rules:
      - {match: new|new-session|new-window|split-window|run-shell, tier: reversible, wraps: 0, joins: true, takes_value: -s -n -t -c -x -y -e}
      - {match: send-keys|send, analyzer: keys, takes_value: -t}
      - {match: ls|list-*|capture-pane|has-session|show*|display*, tier: read}
  pssh parallel-ssh pdsh clush dsh:
    {tier: reversible, sends: true, wraps: 0, joins: true, remote: true, takes_value: -h -H -l -p -t -w -g -x -m -o -e}
  ssh autossh mosh:
    tier: reversible
    summary: runs a command on another machine
    sends: true
    wraps: 1
    joins: true
    remote: true
    takes_value: -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w
  python pypy ipython py: {analyzer: python}
  node nodejs tsx ts-node perl ruby php lua Rscript osascript julia elixir groovy: {analyzer: code}
