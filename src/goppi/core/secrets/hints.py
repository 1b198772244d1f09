"""What a text must hold, as it is or in JSON, for each kind of secret to be in it. The syntax is RE2's."""

NAME = (
    r"(?i:secret|pass(?:[^ei]|$)|pw|psk|token(?:[^s]|$)|cred|auth(?:[^o]|oriz|$)|cookie|key|jwt|bearer|otp|cv[vc]"
    r"|salt|pepper|dsn|mnemonic|sig(?:nature)?\W|pin\W|_(?:pat|sk)\b|ssn|card.?n|sess(?:ion)?id|session=|seed.phrase"
    r"|(?:api|access|auth).?tokens|[^a-z]tokens\W{1,6}[\[-])"
)
KOREAN_NAME = "비밀번호|비번|암호|패스워드|토큰|인증키|API ?키|주민(?:등록)?번호|카드 ?번호"
TOKENS = "|".join(
    [
        r"sk-[\w-]{16,}",
        r"[srp]k_(?:live|test)_[A-Za-z0-9]{10,}",
        r"whsec_[A-Za-z0-9+/=]{16,}",
        r"gh[pousr]_[A-Za-z0-9]{20,}",
        r"gl(?:pat|rt|dt|ptt|cbt)-[\w.-]{16,}",
        r"x(?:ox[abceprs]|app)-[A-Za-z0-9-]{10,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"(?:ya29\.|github_pat_)[\w.-]{20,}",
        r"(?:hf|npm|gsk|r8|sk|shp(?:at|ss|ca)|do[opr]_v1|lin_api|sbp|ntn|rubygems|pul|nfp)_[A-Za-z0-9]{20}\w{10,}",
        r"(?:pypi-|xai-|pplx-|tvly-|nvapi-|lsv2_[ps][tk]_|ATATT3|AGE-SECRET-KEY-|AIza|xkeysib-|PMAK-|tskey-)[\w=-]{30,}",
        r"(?:GOCSPX-|dckr_pat_|hv[sb]\.|sb_secret_|sntry[su]_|glsa_|glc_|pscale_pw_|dp\.(?:pt|st)\.|sq0csp-)[\w=+/-]{24,}",
        r"dapi[0-9a-f]{32}",
        r"(?:bot)?\d{8,10}:AA[\w-]{30,}",
        r"goppi_(?:approve|submit)_[0-9a-f]{32,}",
        r"SG\.[\w-]{16,}\.[\w-]{16,}",
        r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w.-]{8,}",
        r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{0,12}(?:UFJJVkFU|BSSVZBVE|QUklWQVRF)[A-Za-z0-9+/=]+",  # A private key in base64.
    ]
)
PREFIXED = (
    r"(?:hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|office\.com/webhookb2/|(?i:bearer) +)"
    r"[\w.~+/=-]{16,}(?:@[\w/-]+)?"
)
KEY_MARK = r"-----(?:BEGIN|END) [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----"
ADDRESS = r":\\*/\\*/[^\s/@:]*(?::[^\s]*)?@|@(?:tcp|unix)\(|oracle:\w+:|sqlplus |\w@[\w.-]+:\d{4,5}/"
NUMBER = r"\d{6} ?- ?[1-8]\d{6}|[2-69]\d{3}(?:[ -]?\d){10,12}|\d{13}"
OPTION = (
    r"(?s:(?:curl|https? |xh |mysql|mariadb|7z|sshpass|twine|mongo|login|-cli|sqlcmd|bcp|zip|mosquitto|ipmitool|ldap"
    r"|ssh-keygen|-password|secret set|smbclient|openssl enc)"
    r"(?:.* )?-(?:[a-zA-Z]{0,4}[uU]|[pPabwNk]|-(?:cookie|auth|body)))"
)
PHRASE = (
    r" -pass(?:in|out)? pass:|vault login |--from-literal[= ]|(?i:identified (?:with \w+ )?by|password) +'"
    r"""|(?i:identified by) +\\*"|htpasswd +-|rabbitmqctl (?:add_user|change_password) """
    r"|(?:auth=|BasicAuth|\.login)\("
    r"|--password-stdin|--with-token|sudo -S|chpasswd"
)
PGPASS = r"[\w*]:(?:\d{4,5}|\*):(?:[A-Za-z_][\w.-]*|\*):(?:[A-Za-z_][\w.@-]*|\*):"
KUBERNETES = r"""kind\\*"?: *\\*["']?Secret"""
TERRAFORM = r"sensitive *= *true"
HEADING = r"(?i:pass(?:w|phrase|code)|_pass|pwd|secret|token|[a-z].?key)"
TABLE = rf"""{HEADING}[\w "'\\]*(?:[|\t]|,[^ \n]|\\t)|(?:[|\t]|,[\w"'\\]|\\t)[\w "'\\.-]*{HEADING}|,{HEADING}"""
SETTING = r"""[A-Z][A-Z\d](?:=|: | = )\\*["']?[\w+/-]{20}"""
PRINTS = r"op read|--with-decryption"
"""Commands that print a secret and name none."""
