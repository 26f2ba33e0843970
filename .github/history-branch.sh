#!/usr/bin/env bash
# Keeps nightly runs on a branch of origin, since runners are thrown away and caches and artifacts expire.
#   history-branch.sh restore BRANCH DIR    fill DIR with the earlier runs; on the first night, with none
#   history-branch.sh save BRANCH DIR       push the runs that are new in DIR
set -euo pipefail
[ $# -eq 3 ] || { echo "usage: history-branch.sh restore|save BRANCH DIR" >&2; exit 2; }
branch=$2 folder=$3

case $1 in
restore)
  # An unreachable origin fails here, and is not taken for the first night.
  tip=$(git ls-remote origin "refs/heads/$branch")
  git worktree prune
  if [ -n "$tip" ]; then
    git fetch --quiet origin "refs/heads/$branch"
    git worktree add --quiet --detach "$folder" FETCH_HEAD
  else
    empty=$(git -c user.name=nightly -c user.email= commit-tree -m "Start the history" "$(git mktree </dev/null)")
    git worktree add --quiet --detach "$folder" "$empty"
  fi
  ;;
save)
  cd "$folder"
  # The history reads neither timelines nor kernels, which are most of a run's bytes.
  git ls-files -z --others '*/results.jsonl' | xargs -0 -r python3 -c '
import json, pathlib, sys
for path in map(pathlib.Path, sys.argv[1:]):
    rows = [json.loads(line) | {"timeline": [], "kernels": []} for line in path.read_text().split("\n")[:-1]]
    path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))'
  git ls-files -z --others '*/run.json' '*/results.jsonl' | xargs -0 -r git add --
  git diff --cached --quiet && exit 0
  git -c user.name=nightly -c user.email= commit --quiet -m "Add the run of $(date -u +%F)"
  git push --quiet origin "HEAD:refs/heads/$branch"
  ;;
*)
  echo "history-branch.sh: $1 is neither restore nor save" >&2
  exit 2
  ;;
esac
