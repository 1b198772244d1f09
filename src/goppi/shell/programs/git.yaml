# Version control and the forges.
programs:
  git:
    analyzer: git
    global_options: -C -c --git-dir --work-tree --namespace --config-env
    chdir: -C
    rules:
      - {match: rev-parse --show-toplevel, tier: read, analyzer: git_root}
      - {match: rev-parse|rev-list|status|describe|shortlog|ls-files|ls-tree|ls-remote|cat-file|merge-base|merge-tree, tier: read}
      - {match: show-ref|for-each-ref|name-rev|check-ignore|check-attr|count-objects|fsck|cherry|range-diff|whatchanged, tier: read}
      - {match: blame|annotate|help|version|var|diff-tree|diff-index|diff-files|show-branch|verify-*, tier: read}
      - {match: grep, tier: read, takes_value: -e}
      - {match: log|show|diff, tier: read, writes: --output, takes_value: -S -G --grep}
      - {match: commit, tier: reversible, summary: commits, takes_value: -m --message -F --file --author --date}
      - {match: add, tier: reversible, summary: stages changes, dry_run: -n}
      - {match: reset --ha*|--me*, analyzer: git_paths}
      - {match: checkout|switch -f|--for|--forc|--force|--di*, analyzer: git_paths, takes_value: -b -B -c -C}
      - {match: checkout -B, analyzer: git_branch, takes_value: -B}
      - {match: switch -C|--force-create, analyzer: git_branch, takes_value: --force-create}
      - {match: checkout -b|--orphan|-t|--track|--detach, tier: reversible, summary: switches branch, takes_value: -b}
      - {match: restore --staged|-S, unless: --worktree -W, tier: reversible, summary: unstages changes}
      - {match: rm --cached, tier: reversible, summary: stops tracking files}
      - {match: clean|rm, analyzer: git_paths, dry_run: -n, takes_value: -e --exclude}
      - {match: checkout|restore, analyzer: git_paths, takes_value: -s --source -U --unified --inter-hunk-context}
      - {match: mv, analyzer: move, dry_run: -n}
      - {match: push -f|--force|--force-w*|--mi*, tier: irreversible, sends: true, dry_run: -n, summary: overwrites remote history}
      - {match: push -d|--de*|--pru*, tier: irreversible, sends: true, dry_run: -n, summary: deletes remote branches or tags}
      - {match: "push ** +*|:?*", tier: irreversible, sends: true, dry_run: -n, summary: overwrites or deletes a remote branch}
      - {match: push, tier: reversible, sends: true, dry_run: -n, summary: pushes commits, takes_value: -o --push-option}
      - {match: send-email, tier: irreversible, sends: true, summary: sends mail}
      - {match: branch -D, analyzer: git_delete}
      - {match: branch -d|--d* -f|--forc*, analyzer: git_delete}
      - {match: branch|tag * -f|--force, tier: irreversible, takes_value: -m, summary: moves a branch or tag away from its commits}
      - {match: branch * * -M|-C, tier: irreversible, summary: replaces a branch}
      - {match: branch|tag -l|--list|--contains|--merged|--no-merged|--points-at|--show-current, tier: read}
      - {match: tag -d|--d*, analyzer: git_delete}
      - {match: branch|tag *, tier: reversible, takes_value: -m --message --sort --format}
      - {match: branch|tag, unless: -m -M -u --set-upstream-to --unset-upstream, tier: read}
      - {match: stash drop|clear, takes_value: -m --message, tier: irreversible, summary: discards stashed changes}
      - {match: stash list|show, tier: read}
      - {match: reflog expire|delete|drop, tier: irreversible, summary: erases the record from which lost commits are recovered}
      - {match: reflog, tier: read}
      - {match: gc --prune=now|--prune=all|--prune=*second*|--prune=*minute*, tier: irreversible, summary: deletes unreachable commits}
      - {match: repack --unpack-unreachable=now|--cruft-expiration=now, tier: irreversible, summary: deletes unreachable commits}
      - {match: sparse-checkout clean, tier: irreversible, summary: deletes the files outside the sparse checkout}
      - {match: prune, tier: irreversible, dry_run: -n, summary: deletes unreachable commits}
      - {match: filter-branch|filter-repo, tier: irreversible, dry_run: --analyze, summary: rewrites the whole history}
      - {match: update-ref -d|--stdin, tier: irreversible, summary: deletes or moves refs}
      - {match: update-ref refs/heads/*|HEAD, tier: irreversible, summary: moves a branch away from its commits}
      - {match: read-tree --reset -u, tier: irreversible, summary: discards uncommitted changes}
      - {match: checkout-index -f|--force, unless: --prefix, tier: irreversible, summary: discards uncommitted changes}
      - {match: worktree remove -f|--force, deletes: all}
      - {match: worktree add, tier: reversible, creates: "1", takes_value: -b -B}
      - {match: worktree|submodule|notes|lfs list|status|show|ls-files, tier: read}
      - {match: submodule deinit|update -f|--force, tier: irreversible, summary: discards a submodule's uncommitted changes}
      - {match: submodule foreach, wraps: 0, joins: true}
      - {match: bisect run, tier: reversible, wraps: 0}
      - {match: rebase -x|--exec, tier: reversible, script: -x --exec}
      - {match: lfs migrate import|export, tier: irreversible, summary: rewrites the whole history}
      - {match: annex drop*|forget|uninit, tier: irreversible, summary: deletes stored large files}
      - {match: town delete|kill, tier: irreversible, summary: deletes a branch here and at the remote}
      - {match: notes remove|prune, tier: irreversible, dry_run: -n, summary: deletes notes}
      - {match: lfs prune, tier: irreversible, summary: deletes stored large files}
      - {match: remote add|remove|rm|rename|set-*|prune|update, tier: reversible}
      - {match: remote, tier: read}
      - {match: config --get|--get-all|--get-regexp|-l|--list, tier: read}
      - {match: config get|list, tier: read}
      - {match: config * *, tier: reversible, edits: -f --file}
      - {match: config, unless: --unset --unset-all --remove-section -e --edit, tier: read}
      - {match: clone, tier: reversible, analyzer: git_init, takes_value: -b --branch --depth -o --filter -j --reference}
      - {match: init, tier: reversible, analyzer: git_init, creates: "1", takes_value: -b --initial-branch}
      - {match: apply --check|--stat, tier: read, reads: all}
      - {match: apply|am, analyzer: patch, takes_value: -p --directory}
      - {match: archive|format-patch, tier: reversible, writes: -o --output}
  gh glab tea:
    sends: true
    global_options: -R --repo --hostname
    takes_value: -t --title -b --body -m --message -d --description -q --jq --json --template -l --label -B --base -H --head
    rules:
      - {match: api, analyzer: forge_api, takes_value: -X --method -f -F --field --raw-field -H --header --input -p --cache}
      - {match: pr|mr merge --disable-auto, tier: reversible}
      - {match: pr|mr merge|accept, tier: irreversible, summary: merges a pull request}
      - {match: pr|mr close -d|--delete-branch, tier: irreversible, summary: deletes the pull request's branch}
      - {match: pr|issue comment --delete-last, tier: irreversible, summary: deletes a comment}
      - {match: pr|mr checkout|co, tier: reversible, sends: false}
      - {match: "* view|checks", tier: read}
      - {match: search, tier: read}
      - {match: codespace|cs cp, analyzer: upload, takes_value: -c --codespace}
      - {match: codespace|cs rebuild, tier: irreversible, summary: loses what the codespace holds outside its workspace}
      - {match: pr|mr|issue create|edit|update|comment|note|review|close|reopen|ready, tier: reversible, reads: -F --body-file}
      - {match: release create|upload|edit, tier: irreversible, summary: publishes a release}
      - {match: gist|snippet create|new|edit, tier: irreversible, reads: all, summary: publishes files}
      - {match: repo|issue archive|transfer|rename, tier: irreversible, summary: archives or moves it for everyone}
      - {match: repo edit --visibility, tier: irreversible, summary: changes who can see the repository}
      - {match: repo create --public, tier: irreversible, summary: publishes a repository}
      - {match: repo sync --force, tier: irreversible, summary: overwrites a branch}
      - {match: repo clone, tier: reversible, sends: false, creates: "2"}
      - {match: run|release download, tier: reversible, sends: false, creates: -D --dir}
      - {match: secret set, tier: irreversible, summary: replaces a secret that cannot be read back}
      - {match: workflow run *deploy*|*release*|*publish*|*destroy*, tier: irreversible, summary: starts a workflow that ships or removes something}
      - {match: workflow|run|ci run|rerun|retry|cancel, tier: reversible}
      - {match: alias|extension|config|cache delete|remove|set|install, tier: reversible}
  hg sl:
    global_options: -R --cwd
    rules:
      - {match: purge|strip|revert|rollback|prune, tier: irreversible, dry_run: -n -p --print, summary: discards changes or history}
      - {match: update|up|checkout|goto -C|--clean, tier: irreversible, summary: discards uncommitted changes}
      - {match: push -f|--force, tier: irreversible, sends: true, summary: overwrites remote history}
      - {match: push, tier: reversible, sends: true}
      - {match: rm|remove|forget, tier: reversible}
  jj:
    rules:
      - {match: util gc, tier: irreversible, summary: deletes unreachable commits}
      - {match: op|operation abandon, tier: irreversible, summary: erases the record from which lost commits are recovered}
      - {match: git push --deleted, tier: irreversible, sends: true, summary: deletes remote branches}
      - {match: git push, tier: reversible, sends: true}
      - {match: "*", tier: reversible, summary: makes a change that jj can undo}
  svn p4 bzr brz fossil cvs darcs:
    rules:
      - {match: revert, tier: irreversible, summary: discards uncommitted changes}
      - {match: clean|clean-tree, tier: irreversible, dry_run: -n, summary: deletes unversioned files}
      - {match: cleanup --remove-unversioned, tier: irreversible, summary: deletes unversioned files}
      - {match: commit|ci, tier: reversible, sends: true}
  bfg git-filter-repo: {tier: irreversible, summary: rewrites the whole history}
