id: links_resolve
type: command
run: grep -oh '\[\[[^]]*' notes/*.md | cut -c3- | xargs -I NAME test -f notes/NAME.md
covers: notes/**
inline: false  # Stands for a check that takes hours: the gate only looks for its receipt.
