# Windows, as reached from Git Bash, WSL or PowerShell on any system.
programs:
  cmd rd del erase remove-item ri clear-content: {analyzer: cmd}
  pwsh powershell: {analyzer: powershell}
  format format-volume initialize-disk diskpart sdelete: {tier: irreversible, summary: erases a disk or its files}
  stop-computer restart-computer: {tier: irreversible, summary: stops the machine and everything on it}
  robocopy:
    tier: reversible
    rules:
      - {match: "** /L|/l", tier: read}
      - {match: "** /MIR|/mir|/PURGE|/purge|/MOV*|/mov*", tier: irreversible, summary: deletes files at the source or the target}
  cipher wevtutil:
    rules:
      - {match: "/w*|/W*|cl", tier: irreversible, summary: erases logs or deleted data}
