"""Every command here is a string to classify. None is run."""

import pytest

HELD = r"""
rm -rf $TMPDIR/*
rm -rf "$TMPDIR/"*
rm -rf "$TMPDIR/home"
rm -rf "${TMPDIR:-}"/*
rm -rf "${TMPDIR-}/usr"
rm -rf "${TMPDIR%/}"/*
rm -rf "${TMPDIR:+$TMPDIR/x}"/*
rm -rf /var/tmp/$NAME
git push origin $BRANCH:review
W="$TMPDIR/usr"; rm -rf "$W"
cd "$TMPDIR" && rm -rf ./*
cd $TMPDIR && rm -rf *
pushd "$TMPDIR" && rm -rf src
cd "$TMPDIR/job"; rm -rf *
make; cd /tmp/never-made; rm -rf *
cd /tmp/never-made 2>/dev/null || true; rm -rf src
cd /tmp/never-made || echo missing; git reset --hard
git clone https://example.com/r.git /tmp/never-made; cd /tmp/never-made; git reset --hard
make && cd /tmp; rm -rf src
make && mkdir /tmp/never-made; cd /tmp/never-made; rm -rf *
mkdir /tmp/never-made/a; cd /tmp/never-made/a; rm -rf *
mkdir /tmp/job; rm -r /tmp/job; cd /tmp/job; rm -rf *
trap "rm -rf $TMPDIR/usr" EXIT
D=(/tmp/x src); D=/tmp/y; rm -rf "${D[@]}"
(cd /tmp/never-made || exit; ls); rm -rf src
find $TMPDIR -delete
find "$TMPDIR/" -type f -exec rm {} +
rsync -a --delete src/ "$TMPDIR/"
chmod -R 755 "$APP/"
chown -R me $APP/$PART
mv $OUT/* src
sudo rm -rf "$TMPDIR"/*
echo "$TMPDIR/usr" | xargs rm -rf
echo "rm -rf $TMPDIR/*" | sh
python3 -c "import shutil; shutil.rmtree('$TMPDIR/usr')"
cat > /tmp/s.sh <<E⏎rm -rf $TMPDIR/*⏎E⏎sh /tmp/s.sh
{ echo "rm -rf $TMPDIR/*"; } > /tmp/s.sh; echo ls >> /tmp/s.sh; sh /tmp/s.sh
false && D=/tmp/x; rm -rf "$D"/*
make && D=/tmp/x; rm -rf "$D"/*
make || D=/tmp/x; rm -rf "$D"/*
D=src; make && D=/tmp/x; rm -rf "$D"
cd gone && D=$(mktemp -d); rm -rf "$D"/*
[ -n "$CI" ] && export HOME=/tmp/h; rm -rf "$HOME"
[ -n "$CI" ] && export HOME=/tmp/h; rm -rf ~
if make; then D=/tmp/x; fi; rm -rf $D/*
case $(uname) in Linux) D=/tmp/x;; esac; rm -rf $D/*
for f in $(ls src); do D=/tmp/x; done; rm -rf $D/*
while make; do D=/tmp/x; done; rm -rf $D/*
D=/tmp/x; while make; do rm -rf $D/*; D=; done
D=/tmp/x; for f in *.md; do rm -rf $D/*; unset D; done
for f in a b; do make || break; D=/tmp/x; done; rm -rf $D/*
D=$(mktemp -d /tmp/never-made/x.XXXX); rm -rf "$D"/*
D=$(mktemp -d -p /tmp/never-made); cd $D && rm -rf *
D=$(cd /tmp/never-made && pwd); rm -rf "$D"/*
D=$(find /tmp/x -name 'job*'); rm -rf $D/*
set -e; export D=$(mktemp -d /tmp/never-made/x.XXXX); rm -rf "$D"/*
set -e; make && D=/tmp/x; rm -rf "$D"/*
set -u; D=$(mktemp -d /tmp/never-made/x.XXXX); rm -rf "$D"/*
set -u; set +u; rm -rf $TMPDIR/*
set -u; bash -c 'rm -rf $TMPDIR/*'
D=; rm -rf "${D-/tmp/x}"/*
D=/tmp; rm -rf "${D%/*}"/*
D=/tmp/x; unset D; rm -rf $D/*
D=/tmp/x; read -r D < README.md; rm -rf $D/*
D=(); rm -rf "${D[0]}"/*
D=(/tmp/x); rm -rf "${D[1]}"/*
f() { local D=/tmp/w; }; f; rm -rf "$D"/*
f() { declare D=/tmp/w; }; f; rm -rf "$D"/*
D=/tmp/w; f() { local D; rm -rf "$D"/*; }; f
f() { make || return; D=/tmp/w; }; f; rm -rf "$D"/*
f() { rm -rf "$1"/*; }; f $TMPDIR
set -- /tmp/x; shift; rm -rf $1/*
set -e; trap 'rm -rf "$D"/*' EXIT; make; D=$(mktemp -d)
(D=/tmp/x); rm -rf $D/*
D=/tmp/x & rm -rf $D/*
echo /tmp/x | read D; rm -rf $D/*
ls | { D=/tmp/x; }; rm -rf $D/*
D=/tmp/x rm -rf $D/*
D=/tmp/x ls; rm -rf $D/*
[ -n $TMPDIR ] && rm -rf $TMPDIR/*
[ -d $TMPDIR ] && rm -rf $TMPDIR/*
[ -z "$TMPDIR" ] && echo unset; rm -rf $TMPDIR/*
(: "${TMPDIR:?}"); rm -rf $TMPDIR/*
[ -n "$TMPDIR" ] || (exit 1); rm -rf $TMPDIR/*
D=/tmp/x; bash -c 'rm -rf $D/*'
D=/tmp/x; sh <<'E'⏎rm -rf $D/*⏎E
D=/tmp/x; echo a | xargs sh -c 'rm -rf $D/*'
D=/tmp/x; find . -exec sh -c 'rm -rf $D/*' \;
D=/tmp/x; python3 -c "import os; os.system('rm -rf \$D/*')"
export D=/tmp/x; sudo sh -c 'rm -rf $D/*'
export D=/tmp/x; su - app -c 'rm -rf $D/*'
export D=/tmp/x; env -i sh -c 'rm -rf $D/*'
export D=/tmp/x; env -u D sh -c 'rm -rf $D/*'
export D=/tmp/x; export -n D; sh -c 'rm -rf $D/*'
export D=/tmp/x; ssh host 'rm -rf $D/*'
export D=/tmp/x; docker exec app sh -c 'rm -rf $D/*'
bash -c "D=/tmp/x; rm -rf $D/*"
eval "D=/tmp/x; rm -rf $D/*"
D=$(cat README.md); bash -c "D=/tmp/x; rm -rf $D"
sh -c 'rm -rf "$1"/*' /tmp/x
ssh host "D=\$(mktemp -d) && rm -rf $D/*"
ssh host bash <<E⏎D=/tmp/copy⏎rm -rf $D/*⏎E
ssh host 'cd /tmp/job; rm -rf *'
rm() { :; }; sh -c 'rm -rf src'
A=$HOME; B=project; D=$A/$B/src; rm -rf $D
f() { read -r D <<< ${B+}/tmp/$*/../../usr; rm -rf "$D"; }; f a
make && FLAG=--dry-run; git push --force $FLAG
if make; then C='rm -rf src'; else C=ls; fi; echo "$C" > /tmp/s.sh; sh /tmp/s.sh
make && A=/tmp/a B=/tmp/b C=/tmp/c D=/tmp/d E=/tmp/e F=/tmp/f; rm -rf $A/n $B/n $C/n $D/n $E/n $F/*
"""

RUN = r"""
rm -rf "$TMPDIR/never-made"
rm -rf "${TMPDIR:-/tmp}"/job/* "${TMPDIR:?}"/job/*
echo "${TMPDIR:-/tmp}"; rm -rf "$TMPDIR/never-made"
: "${TMPDIR:=/tmp}"; rm -rf "$TMPDIR"/job/*
: "${TMPDIR:?}"; cd "$TMPDIR" && rm -rf usr
set -u; rm -rf "$TMPDIR/usr"
bash -uc 'rm -rf "$TMPDIR/usr"'
[ -n "$TMPDIR" ] && rm -rf "$TMPDIR/usr"
[ -n "${TMPDIR:-}" ] && rm -rf "$TMPDIR/usr"
[ -d "$TMPDIR" ] && rm -rf "$TMPDIR/usr"
[ -z "$TMPDIR" ] || rm -rf "$TMPDIR/usr"
[ "$TMPDIR" != "" ] && rm -rf "$TMPDIR/usr"
[[ $TMPDIR == /tmp* && -d $TMPDIR ]] && rm -rf "$TMPDIR/usr"
if [[ -z $TMPDIR || ! -d $TMPDIR ]]; then exit 1; fi; rm -rf "$TMPDIR/usr"
die() { echo "$1" >&2; exit 1; }; test -n "$TMPDIR" || die unset; rm -rf "$TMPDIR/usr"
case "$TMPDIR" in "") exit 1;; esac; rm -rf "$TMPDIR/usr"
rm -rf "$HOME/.cache/x" "${OUT:-dist}" "build/$NAME"
d=$(mktemp -d); cp -r src "$d"; rm -rf "$d"/*
d=$(mktemp -d); cd "$d"; make; rm -rf *
d=$(mktemp -d "${TMPDIR:-/tmp}/x.XXXX"); rm -rf "$d"/*
d=$(mktemp -d "$TMPDIR/x.XXXX"); rm -rf "$d"
d=$(mktemp -d /tmp/never-made/x.XXXX); rm -rf $d
d=$(mktemp -d /tmp/never-made/x.XXXX) && rm -rf "$d"/*
d=$(mktemp -d /tmp/never-made/x.XXXX) || exit; rm -rf "$d"/*
set -e; d=$(mktemp -d /tmp/never-made/x.XXXX); rm -rf "$d"/*
mkdir -p /tmp/job/a; d=$(mktemp -d /tmp/job/a/x.XXXX); rm -rf "$d"/*
make && d=$(mktemp -d) && cp a "$d"; rm -rf "$d"
cd gone && d=$(mktemp -d) && cp a "$d"; rm -rf "$d"
make && d=$(mktemp -d) && rm -rf "$d"/*
set -e; trap 'rm -rf "$d"' EXIT; make; d=$(mktemp -d)
set -e; d=; trap '[ -n "$d" ] && rm -rf "$d"/*' EXIT; make; d=$(mktemp -d)
f() { local d; d=$(mktemp -d); rm -rf "$d"/*; }; f
f() { D=/tmp/w; }; f; rm -rf "$D"/*
f() { echo making >&2; mktemp -d; }; D=$(f); rm -rf "$D"/*
D=/tmp/w; f() { local D=src; }; f; rm -rf "$D"/*
if make; then D=/tmp/x; else D=/tmp/y; fi; rm -rf $D/*
make && D=/tmp/x || D=/tmp/y; rm -rf $D/*
A=/tmp/a; B=b; D=$A/$B/c; rm -rf $D
mkdir -p /tmp/job && cd /tmp/job; rm -rf *
cd /tmp/job && rm -rf *
rm -rf /tmp/job && mkdir /tmp/job && cd /tmp/job⏎git init⏎git reset --hard
docker run --name job-$ID app; docker rm job-$ID
echo "$(git log -1)" > "$OUT"
rm -rf /tmp/job; sudo mkdir /tmp/job; cd /tmp/job; rm -rf *
mkdir -p /tmp/job-$ID; cd /tmp/job-$ID; rm -rf *
[ -d /tmp/job ] || mkdir /tmp/job; cd /tmp/job; rm -rf *
git init -q /tmp/job; cd /tmp/job; git reset --hard
a=$(mktemp -d); b=$(mktemp -d); rm -rf "$a"; cd "$b"; rm -rf *
trap "rm -rf $TMPDIR/never-made" EXIT
cd /tmp/job || exit 1; rm -rf *
set -e; cd /tmp/job; rm -rf *
if [ -d /tmp/job ]; then cd /tmp/job; rm -rf *; fi
make; cd /tmp/job; rm -rf never-made
for d in */; do cd $d; make; cd ..; done; rm -rf dist
export D=/tmp/w; bash -c 'rm -rf "$D"/*'
D=/tmp/w bash -c 'rm -rf "$D"/*'
D=/tmp/w; bash -c "rm -rf $D/*"; eval 'rm -rf $D/*'; (rm -rf $D/*)
set -a; D=/tmp/w; sh -c 'rm -rf $D/*'
export D=/tmp/w; sudo -E sh -c 'rm -rf $D/*'
sudo D=/tmp/w sh -c 'rm -rf $D/*'
sh -c 'rm -rf "$1"/*' _ /tmp/x
ssh host 'D=$(mktemp -d); cd $D; rm -rf *'
ssh host bash <<'E'⏎D=/tmp/copy⏎rm -rf $D/*⏎E
printf '/tmp/a\n/tmp/b\n' | while read -r d; do rm -rf "$d"/*; done
find . -name '*.pyc' | while read -r f; do rm "$f"; done
rm -rf $(find . -name __pycache__) /tmp/job-$(date +%s)
echo "$NOTE" > README.md; out=$(sort README.md); echo "$out" | tee README.md
: > "$TMPDIR/never-made.log"
chmod -R 755 "$APP/never-made"; mv "$APP/never-made" src; cp README.md "$APP/bin/never-made"
make && A=/tmp/a B=/tmp/b C=/tmp/c D=/tmp/d E=/tmp/e F=/tmp/f; rm -rf $A $B $C $D $E $F
"""


def commands(text):
    return [line.replace("⏎", "\n") for line in text.strip().splitlines()]


@pytest.mark.parametrize("command", commands(HELD))
def test_a_value_that_may_be_empty_is_judged_as_empty_too(shell, command):
    effects = shell.analyze(command).effects
    assert [effect for effect in effects if effect.tier == "irreversible" and "analyse" not in effect.summary]


@pytest.mark.parametrize("command", commands(RUN))
def test_what_is_guarded_or_would_hit_nothing_runs(shell, command):
    assert [effect.summary for effect in shell.analyze(command).effects if effect.tier == "irreversible"] == []


def test_the_approver_is_told_what_must_go_wrong(shell):
    analysis = shell.analyze("rm -rf $TMPDIR/usr")
    (held,) = [effect for effect in analysis.effects if effect.tier == "irreversible"]
    assert (held.summary, held.path) == ("deletes /usr if $TMPDIR is unset", "/usr")
    assert analysis.commands[held.command] == ["rm", "-rf", "/usr"]


def test_a_variable_of_the_environment_is_taken_as_it_is(shell):
    assert shell.tier("rm -rf $TMPDIR/usr", TMPDIR="/var/tmp") == "reversible"
    assert shell.tier("rm -rf $TMPDIR/usr", TMPDIR="") == "irreversible"
    assert shell.tier("sudo sh -c 'rm -rf $WORK/usr'", WORK="/var/tmp") == "irreversible"


def test_a_harmless_mishap_leaves_no_trace(shell):
    analysis = shell.analyze('cat "$DATA/a"; echo x > "$TMPDIR/never-made"')
    assert analysis.commands == [["cat", "$DATA/a"], ["echo", "x"]]
    assert [effect.path for effect in analysis.effects if effect.path] == ["/tmp/never-made"]


def test_each_value_of_a_branch_is_named(shell):
    assert shell.paths('if make; then f=a; else f=b; fi; touch "$f"', "write") == ["a", "b"]
    assert not any(each.must_exist for each in shell.analyze("(( n )) && f=a || f=b; cat $f").effects)
    assert shell.analyze('if make; then t=a; else t=b; fi; echo "$t" > f').contents == {}


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("make && a=${a}x || a=${a}y; " * 200 + "echo $a", id="doubling sets"),
        pytest.param("echo " + " ".join(f"$v{n} $(cat f{n})" for n in range(200)), id="many in one command"),
        pytest.param("while make; do a=$a$a/x; b=$b$a; cd x; done; echo $b", id="growing in a loop"),
        pytest.param("".join(f"cd d{n} && make; " for n in range(60)), id="many folders"),
    ],
)
def test_sets_of_values_stay_small(shell, command):
    assert shell.tier(command) != "irreversible"
