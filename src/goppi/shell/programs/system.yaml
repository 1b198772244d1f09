# The machine: disks, users, services, processes and the network.
programs:
  ps pgrep pidof top htop free uptime uname whoami id groups who w last nproc lscpu lsblk lsof lsusb lspci blkid: read
  findmnt vmstat iostat getent getconf locale tty sw_vers lsb_release nvidia-smi netstat ss pstree hostname: read
  dig nslookup host ping traceroute whois mdfind pbpaste apt-cache dpkg-query pkg-config: read
  mkfs mke2fs mkswap mkdosfs mkntfs newfs newfs_apfs newfs_hfs blkdiscard: {analyzer: format}
  wipefs:
    tier: read
    dry_run: -n --no-act
    rules:
      - {match: -a|--all|-o|--offset, tier: irreversible, summary: erases a disk's signatures}
  fdisk sfdisk gdisk sgdisk cfdisk parted:
    tier: irreversible
    summary: changes a partition table
    rules:
      - {match: "** rm|mklabel|mkpart|resizepart", tier: irreversible, summary: changes a partition table}
      - {match: -l|--list|-p|--print|--dump, tier: read}
      - {match: "** print", tier: read}
  mount umount smartctl fsck e2fsck dumpe2fs tune2fs udevadm partprobe eject blockdev xset: reversible
  lvresize qemu-img:
    rules:
      - {match: "-L=-*|--size=-*|-l=-*|--shrink", takes_value: -L --size -l, tier: irreversible, summary: shrinks a volume and cuts off its data}
      - {match: create, writes: "1", takes_value: -f -o -b -F}
  fastboot flashrom nvram efibootmgr:
    rules:
      - {match: flash|flashall|format, tier: irreversible, summary: overwrites a device's firmware or data}
      - {match: -w|--write|-E|-B, tier: irreversible, summary: overwrites a device's firmware or data}
  ipmitool racadm:
    sends: true
    rules:
      - {match: "** cycle|powerdown|powercycle", tier: irreversible, summary: stops the machine and everything on it}
  timeshift snapper:
    rules:
      - {match: --restore, tier: irreversible, summary: replaces the system with a snapshot}
      - {match: "** rollback|undochange", tier: irreversible, summary: replaces the system with a snapshot}
  ip ifconfig nmcli:
    rules:
      - {match: "** down", tier: irreversible, summary: cuts off access to the machine}
      - {match: netns exec, wraps: 1}
  nsupdate: {tier: irreversible, sends: true, summary: changes DNS records}
  nginx apachectl caddy:
    tier: reversible
    rules:
      - {match: -s=stop|-s=quit, takes_value: -s, tier: irreversible, summary: takes a web server down}
  qdel scancel atrm: {tier: irreversible, summary: cancels queued or running jobs}
  postsuper exim:
    rules:
      - {match: -d|-Mrm, tier: irreversible, summary: deletes queued mail}
  htpasswd:
    rules:
      - {match: -c|-D, unless: -n, tier: irreversible, summary: replaces or deletes passwords}
  lvremove vgremove pvremove lvreduce pvcreate nwipe: {tier: irreversible, summary: destroys a volume's data, dry_run: -t --test}
  cryptsetup nvme diskutil zfs zpool btrfs:
    dry_run: -n
    rules:
      - {match: send|clear, tier: reversible}
      - {match: luksFormat|luksKillSlot|format|sanitize|rollback|detach|labelclear|zeroDisk|randomDisk|partitionDisk|reformat, tier: irreversible, summary: destroys a volume's data}
      - {match: receive|recv -F, tier: irreversible, summary: destroys a volume's data}
      - {match: --repair, tier: irreversible, summary: rewrites a file system's structures}
  mdadm hdparm badblocks:
    rules:
      - {match: --zero-superblock|--create|--grow|--remove|--fail|--stop|--security-erase|-w, tier: irreversible, summary: destroys a volume's data}
  shutdown reboot halt poweroff:
    tier: irreversible
    summary: stops the machine and everything on it
    dry_run: -c -k
    takes_value: -h
  init telinit:
    rules:
      - {match: 0|1|6, tier: irreversible, summary: stops the machine and everything on it}
  systemctl service launchctl supervisorctl pm2:
    tier: reversible
    rules:
      - {match: poweroff|reboot|halt|kexec|isolate|rescue|emergency, tier: irreversible, summary: stops the machine and everything on it}
      - {match: stop|disable|mask ssh|sshd|ssh.service|sshd.service|networking|NetworkManager, tier: irreversible, summary: cuts off access to the machine}
      - {match: "** status|show|cat|list*|is-*|logs", tier: read}
  journalctl dmesg:
    tier: read
    rules:
      - {match: --vacuum-*|--clear|-C, tier: irreversible, summary: deletes logs}
  kill:
    tier: reversible
    summary: signals a process
    rules:
      - {match: -l|-0, tier: read}
      - {match: "** 1", tier: irreversible, summary: stops every process}
      - {match: "** [-]1", tier: irreversible, summary: stops every process}
      - {match: "*", tier: reversible, summary: signals a process}
      - {match: -1, tier: irreversible, summary: stops every process}
  pkill killall:
    tier: reversible
    summary: signals processes by name
    takes_value: -u
    rules:
      - {match: "?*", tier: reversible, summary: signals processes by name}
      - {match: -u, tier: irreversible, summary: stops every process of a user}
  killall5: {tier: irreversible, summary: stops every process}
  userdel deluser groupdel delgroup: {tier: irreversible, summary: deletes an account}
  gpasswd:
    rules:
      - {match: -d|--delete, tier: irreversible, summary: takes a user's access away}
  passwd chpasswd:
    tier: irreversible
    summary: replaces a password
    dry_run: -S --status
  usermod:
    tier: reversible
    rules:
      - {match: -L|--lock|-p|--password, tier: irreversible, summary: locks an account or replaces its password}
  crontab:
    tier: irreversible
    summary: replaces every scheduled job
    takes_value: -u
    rules:
      - {match: -r, tier: irreversible, summary: deletes every scheduled job}
      - {match: -l, tier: read}
      - {match: -e, tier: reversible}
  iptables ip6tables pfctl:
    tier: reversible
    rules:
      - {match: -F|--flush|-X|-P|--policy, tier: irreversible, summary: discards the firewall's rules}
      - {match: -L|-S|--list, tier: read}
  ufw nft firewall-cmd:
    rules:
      - {match: --panic-on|--remove-*, tier: irreversible, summary: cuts off access to the machine}
      - {match: disable, tier: irreversible, summary: turns the firewall off}
  apt apt-get aptitude dnf yum zypper:
    tier: reversible
    dry_run: --simulate -s --assumeno
    rules:
      - {match: purge|remove|erase|rm|autopurge, tier: irreversible, summary: removes system packages and all that depend on them}
      - {match: autoremove --purge, tier: irreversible, summary: removes packages with their settings and data}
      - {match: list|search|show|info|policy, tier: read}
  pacman yay paru:
    tier: reversible
    dry_run: -p --print
    rules:
      - {match: -R|--remove, tier: irreversible, summary: removes system packages and all that depend on them}
      - {match: -Q|--query, tier: read}
  rpm emerge:
    tier: reversible
    dry_run: --test --pretend
    rules:
      - {match: -e|--erase|--unmerge|--depclean, tier: irreversible, summary: removes system packages}
  nix-collect-garbage:
    tier: reversible
    rules:
      - {match: -d|--delete-old|--delete-older-than, tier: irreversible, summary: deletes the generations to roll back to}
  apk brew port snap flatpak winget choco:
    tier: reversible
    dry_run: --simulate
    rules:
      - {match: purge, tier: irreversible, summary: removes packages with their settings and data}
      - {match: remove|autoremove|uninstall --purge|--zap|--delete-data, tier: irreversible, summary: removes packages with their settings and data}
      - {match: push, tier: irreversible, sends: true, summary: publishes a package}
      - {match: shellenv, prints_setup: true, tier: read}
      - {match: list|search|show|info|policy, tier: read}
  dpkg:
    tier: reversible
    rules:
      - {match: -P|--purge, tier: irreversible, summary: removes packages with their settings and data}
      - {match: -l|-L|-s|-S|--list, tier: read}
  gpg:
    tier: reversible
    writes: -o --output
    rules:
      - {match: --delete-*, tier: irreversible, summary: deletes a key}
  ssh-keygen:
    tier: reversible
    rules:
      - {match: -l|-y|-F, tier: read, reads: -f}
      - {match: -f, unless: -R, writes: -f}
  openssl: {tier: reversible, reads: -in, writes: -out -keyout}
  curl:
    analyzer: curl
    takes_value: >-
      -X --request -d --data --data-raw --data-binary --data-urlencode --data-ascii --json -F --form -T --upload-file
      -H --header -o --output --output-dir -u --user -A --user-agent -e --referer -b --cookie -c --cookie-jar
      -D --dump-header -w --write-out -m --max-time --connect-timeout --retry --retry-delay --retry-max-time -x --proxy
      --url --cacert --cert --key --resolve --unix-socket -K --config -r --range -C --proto --max-redirs --noproxy
      --limit-rate --mail-from --mail-rcpt --oauth2-bearer --aws-sigv4
  wget:
    analyzer: wget
    takes_value: >-
      -O --output-document -P --directory-prefix --post-data --post-file --body-data --body-file --method --header
      -U -T -t -o -i --timeout --tries --user --password
  http https xh httpie curlie: {analyzer: httpie, takes_value: -a --auth -A -o --output --session --timeout, dry_run: --offline}
  mail mailx sendemail sendmail mutt neomutt msmtp ssmtp swaks s-nail: {tier: irreversible, sends: true, summary: sends mail}
  nc ncat netcat telnet socat:
    tier: irreversible
    summary: sends data to another machine
    sends: true
    takes_value: -w -p
    rules:
      - {match: -e|-c|--exec|--sh-exec, tier: irreversible, summary: lets another machine run commands here}
      - {match: -z, tier: read}
      - {match: -l, tier: reversible}
      - {match: localhost|127.0.0.1|*LISTEN*, tier: reversible, sends: false, analyzer: sql}
  sftp ftp lftp smbclient: {tier: irreversible, sends: true, summary: transfers or deletes files on another machine}
  grpcurl:
    tier: reversible
    sends: true
    rules:
      - {match: "** *Delete*|*Remove*|*Drop*|*Purge*|*Destroy*", tier: irreversible, summary: calls a method that by its name removes something}
  ngrok cloudflared: {sends: true}
