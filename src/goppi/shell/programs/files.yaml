# Programs that read, write and delete local files.
programs:
  cat: {analyzer: cat}
  head tail: {tier: read, analyzer: lines, reads: all, takes_value: -n -c --lines --bytes --pid}
  ls eza exa: {tier: read, analyzer: ls, reads: all, takes_value: -I --ignore --sort -w}
  tree: {tier: read, reads: all, writes: -o, takes_value: -L -I -P --filelimit}
  wc less more tac rev zcat bzcat xzcat zless file md5sum sha1sum sha256sum sha512sum b2sum cksum md5 cmp comm: {tier: read, reads: all}
  ncdu dust yamllint hadolint actionlint: {tier: read}
  nm ldd readelf objdump otool cloc tokei scc lsattr getfacl pdfinfo identify ffprobe zipinfo: {tier: read, reads: all}
  shasum strings hexdump od nl fold fmt expand column paste join bat batcat:
    {tier: read, reads: all, takes_value: -a -n -s -t -w -d -b -l -r -N -A -j -v}
  cut: {tier: read, reads: all, takes_value: -d -f -c -b}
  stat: {tier: read, reads: all, takes_value: -c -f --format --printf}
  du df: {tier: read, reads: all, takes_value: -d -t -B --max-depth --exclude}
  diff colordiff delta: {tier: read, reads: all, takes_value: -x -I -U -C -W --exclude --label}
  sort shuf: {tier: read, analyzer: lines, reads: all, writes: -o --output, takes_value: -k -t -S -T -i}
  uniq xxd: {tier: read, reads: "1", writes: "2", takes_value: -f -s -w -l -g}
  base64 base32 iconv: {tier: read, reads: all, writes: -o --output, takes_value: -w -f -t}
  grep egrep fgrep zgrep ag ack:
    analyzer: lines
    tier: read
    reads: 2..
    takes_value: -e -f -A -B -C -m --regexp --file --include --exclude --exclude-dir --max-count
    rules:
      - {match: -e|-f|--regexp|--file, tier: read, reads: all -f --file}
  rg:
    tier: read
    reads: 2..
    takes_value: -e -f -A -B -C -m -g -t -T -r -M -j -d --regexp --file --glob --iglob --type --type-not --type-add --max-count --max-depth --context --replace --sort --color --max-columns
    rules:
      - {match: -e|-f|--regexp|--file|--files, tier: read, reads: all -f --file}
  jq gojq:
    tier: read
    reads: 2..
    takes_value: --indent
    rules:
      - {match: --arg|--argjson|--args|--slurpfile|--rawfile, tier: read}
  yq:
    tier: read
    takes_value: -o -p -I
    rules:
      - {match: -i|--inplace, edits: last}
      - {match: "* *", tier: read, reads: last}
  tr seq yes date cal expr bc dc factor numfmt tput clear uuidgen printenv whereis locate man tldr cheat whatis apropos info help: read
  sed gsed: {analyzer: sed, takes_value: -e -f -l --expression --file}
  awk gawk mawk nawk: {analyzer: awk, takes_value: -F -v -f -i}
  find gfind: {analyzer: find}
  fd fdfind: {analyzer: find, takes_value: -e -t -E -d --extension --type --exclude --max-depth}
  sd: {edits: 3..}
  vi vim nvim nano emacs ed ex sudoedit: {tier: reversible, analyzer: escapes, edits: all, takes_value: -c -u -S --cmd --eval}
  dos2unix unix2dos strip: {edits: all}
  patch: {analyzer: patch, writes: -o, chdir: -d, takes_value: -p -i --input}
  apply_patch applypatch: {analyzer: patch}
  rm grm unlink rmdir rimraf del-cli trash trash-put: {analyzer: remove}
  shred srm wipe: {deletes: all, takes_value: -n -s --iterations --size}
  fdupes jdupes rdfind:
    tier: reversible
    rules:
      - {match: -d|--delete|-deleteduplicates, unless: -dryrun, tier: irreversible, summary: deletes duplicate files}
  tmpwatch tmpreaper bleachbit: {tier: irreversible, dry_run: -t --test -p --preview -l --list, summary: deletes old files}
  7z 7za 7zz rar:
    rules:
      - {match: d|m, tier: irreversible, summary: deletes members of an archive or their originals}
      - {match: -sdel|-df, tier: irreversible, summary: deletes the originals}
  mogrify:
    tier: reversible
    rules:
      - {match: "*", unless: -path -format, tier: irreversible, summary: overwrites the original images}
  exiftool:
    rules:
      - {match: -overwrite_original|-overwrite_original_in_place|-delete_original, tier: irreversible, summary: overwrites the original images}
  trash-empty: {tier: irreversible, summary: empties the trash}
  cp install ditto: {analyzer: copy, takes_value: -t -S -m -o -g --target-directory}
  mv: {analyzer: move, takes_value: -t -S --target-directory}
  rename: {edits: 2..}
  ln: {analyzer: link, takes_value: -t -S --target-directory}
  mkdir mkfifo: {creates: all, takes_value: -m --mode}
  touch: {creates: all, takes_value: -d -t -r --date --reference}
  mktemp: {analyzer: mktemp, takes_value: -p --suffix}
  tee sponge: {analyzer: tee}
  truncate: {analyzer: truncate, takes_value: -s -r --size --reference}
  fallocate: {creates: all, takes_value: -l -o --length}
  dd: {analyzer: dd}
  chmod chown chgrp chattr: {analyzer: permissions}
  setfacl xattr: {edits: last, takes_value: -m -x}
  split csplit: {tier: reversible, reads: "1", takes_value: -l -b -n -a}
  tar gtar bsdtar: {analyzer: tar}
  zip:
    creates: "1"
    reads: 2..
    takes_value: -x -i
    rules:
      - {match: -m|--move, creates: "1", deletes: 2..}
      - {match: -d|--delete, edits: "1"}
  unzip:
    reads: "1"
    creates: .
    takes_value: -d -x -P
    rules:
      - {match: -l|-p|-t|-v|-Z, tier: read, reads: "1"}
      - {match: -d, reads: "1", creates: -d}
  gzip gunzip bzip2 bunzip2 xz unxz zstd unzstd pigz:
    tier: reversible
    edits: all
    writes: -o
    rules:
      - {match: -c|--stdout|-l|-t, tier: read, reads: all}
  rsync:
    analyzer: rsync
    dry_run: -n --list-only
    takes_value: -e -f --rsh --exclude --include --filter --exclude-from --include-from --files-from --rsync-path --chmod
  scp pscp: {analyzer: rsync, takes_value: -P -i -o -F -J -l -c -S}
