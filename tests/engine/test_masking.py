import pytest
from support.projects import call, shell

SECRET = "Zq8xW2vLr5Tn7Yb4Kd1M"


@pytest.mark.parametrize(
    "event",
    [
        call("login", password=SECRET),
        call("fetch", headers={"Authorization": f"Bearer {SECRET}"}),
        call("fetch", config={"nested": [{"client_secret": SECRET}]}),
        call("write_file", path=".env", content=f"A=1\nDB_PASSWORD={SECRET}\n"),
        call("write_file", path="a.json", content=f'{{"apiKey": "{SECRET}"}}'),
        call("note", text=f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----"),
        call("note", text=f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n{SECRET}\n(cut)"),
        call("note", text=f"     1\t-----BEGIN PRIVATE KEY-----\n     2\t{SECRET}\n     3\t{SECRET}"),
        call("note", text=rf'"-----BEGIN PRIVATE KEY-----\n{SECRET}\r\n{SECRET}'),
        call("note", text=f"비밀번호: {SECRET}"),
        call("note", text="x" * 8_175 + f" sk-ant-{SECRET} " + "y" * 40_000),
        shell(f"curl -H 'Authorization: Bearer {SECRET}' https://example.com"),
        shell(f"curl -u me:{SECRET} https://example.com"),
        shell(f"psql postgresql://me:{SECRET}@db/app -c 'DROP TABLE a'"),
        shell(f"mysql -uroot -p{SECRET} app"),
        shell(f"tool --token {SECRET}"),
        shell(f"export GITHUB_TOKEN=ghp_{SECRET}abcdefghijklmnop"),
        shell(f"STRIPE_KEY={SECRET} SECRET_KEY_BASE={SECRET}x app"),
        shell(f"aws configure set aws_secret_access_key {SECRET}"),
        shell(f"curl 'https://example.com/a?sig={SECRET}'"),
        shell(f"git clone https://{SECRET}@example.com/a/b"),
        shell(f"echo {SECRET} | docker login -u me --password-stdin"),
        shell(f"kubectl create secret generic db --from-literal=url={SECRET}"),
        shell(f"gh secret set DEPLOY --body {SECRET}"),
        shell(f"az login -u me -p {SECRET}"),
        shell(f"sqlcmd -U sa -P {SECRET}"),
        shell(f"openssl enc -aes-256-cbc -pass pass:{SECRET}"),
        shell(f"http -a me:{SECRET} example.com"),
        call("note", text=f'os.environ["API_TOKEN"] = "{SECRET}"'),
        call("note", text=f'const apiKey: string = "{SECRET}"'),
        call("note", text=f'token := "{SECRET}"'),
        call("note", text=f"'password' => '{SECRET}'"),
        call("note", text=f'settings.set("password", "{SECRET}")'),
        call("note", text=f'requests.get(url, auth=("me", "{SECRET}"))'),
        call("note", text=f"password: |\n  {SECRET}"),
        call("note", text=f"Server=db;Pwd={SECRET};"),
        call("note", text=f"machine example.com login me password {SECRET}"),
        call("sign_in", pw=SECRET, otp=SECRET + "1", jwt=SECRET + "2"),
        call("shell", command=["tool", "--token", SECRET]),
        call("deploy", env=[{"name": "DB_PASSWORD", "value": SECRET}]),
        call("fetch", headers=[["Authorization", SECRET]]),
        call("sign_up", password_confirmation=SECRET, api_keys=[SECRET + "1"], auth=["me", SECRET + "2"]),
        call("quota", used={f"sk-{SECRET}": 3}),
        call("note", text=f"<dbPassword>{SECRET}</dbPassword>"),
        call("f") | {"cwd": f"/srv/sk-{SECRET}", "agent_type": f"sk-{SECRET}", "status": f"token={SECRET}"},
        {"event": "on_user_prompt", "run_id": "r", "prompt": f"My password is {SECRET}."},
        {"event": "on_user_prompt", "run_id": "r", "prompt": f"비밀번호는 {SECRET}입니다."},
        call("f") | {"event": "post_tool_use", "result": f"AWS_SECRET_ACCESS_KEY={SECRET}"},
        {"event": "pre_response", "run_id": "r", "response": f"Your key is sk-{SECRET}."},
    ],
)
def test_a_secret_never_reaches_the_trace_or_a_ticket_listing(project, event):
    harness = project.load()
    assert SECRET not in harness.decide(event).reason
    assert "[masked]" in str(project.trace())
    assert SECRET[:8] not in str(project.trace()) + str(harness.approvals.list())


def test_a_short_password_is_masked_in_the_parsed_command_too(project):
    project.load().decide(shell("tool --password abc12 run"))
    assert "abc12" not in str(project.trace())


def test_a_secret_of_the_environment_is_masked_wherever_it_appears(project, monkeypatch):
    monkeypatch.setenv("BILLING_API_KEY", 'plain "words" only')
    harness = project.load()
    harness.decide(call("f") | {"event": "post_tool_use", "result": {"out": 'it is plain "words" only'}})
    harness.decide(shell('tool "$BILLING_API_KEY"'))
    assert "words" not in str(project.trace())


def test_a_secret_inside_a_variable_with_a_plain_name_is_masked_on_its_own(project, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgresql://app:{SECRET}@db/app")
    project.load().decide(call("f") | {"event": "post_tool_use", "result": f"app was refused with {SECRET}"})
    assert project.trace()[0]["result"] == "app was refused with [masked]"


def test_a_secret_given_to_one_call_is_masked_where_it_is_echoed_later(project):
    harness = project.load()
    harness.decide(call("login", password=SECRET))
    harness.decide({"event": "pre_response", "run_id": "r", "response": f"I used {SECRET}."})
    assert project.trace()[-1]["response"] == "I used [masked]."


def test_ordinary_text_is_left_as_it_is(project):
    arguments = {"max_tokens": 5, "key": "name", "page_token": "p2", "text": "토큰 tokens: 12, task-list-for-the-week"}
    project.load().decide(call("f", **arguments))
    assert project.trace()[0]["arguments"] == arguments
    assert "토큰".encode() in project.stored_bytes()


def test_hooks_see_the_whole_unmasked_arguments_and_the_trace_is_capped(project):
    harness = project.hooks("{id: a, event: pre_tool_use, when: {arguments: {text: {matches: sk-Z}}}, decision: block}")
    filler = "word " * 400_000
    assert (
        harness.decide(call("f", text=f"{filler}sk-{SECRET} {filler}", rows=list(range(200_000)))).decision == "block"
    )
    assert len(project.stored_bytes()) < 150_000


@pytest.mark.parametrize("secret", [SECRET, "hunter2", "correcthorsebattery", "p@ss/w0rd!"])
def test_an_echo_is_masked_by_a_process_that_never_saw_the_secret(project, secret):
    project.load().decide(call("login", password=secret))
    project.load().decide(call("f") | {"event": "post_tool_use", "result": f"signed in:\n{secret}, again={secret}"})
    project.load().decide({"event": "pre_response", "run_id": "r", "response": f"암호 {secret}를 썼습니다."})
    assert secret.encode() not in project.stored_bytes()
    assert project.trace()[1]["result"] == "signed in:\n[masked], again=[masked]"


@pytest.mark.parametrize(
    "text",
    [
        "token = request.headers.get(name)",
        "self.password = password",
        "def login(password: str, token: Token): ...",
        "secret = os.environ[NAME]",
        "const token = await refresh()",
        "if (token == expected) run(token => token.id)",
        'fields = ["password", "email"]',
        "PWD=/srv/app docker run -p 80:80 mongo && mkdir -p out",
        "docker run --name mongo -p 27017:27017 mongo",
        "A key starts with -----BEGIN PRIVATE KEY----- and goes on for many lines.",
        "see docs/sk-learn-migration-guide.md",
        "The password is wrong, and the token is expired.",
        "the postgres service in us-east-1 reads deploy-key",
    ],
)
def test_code_and_prose_about_secrets_stay_readable(project, monkeypatch, text):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("SSH_KEY_NAME", "deploy-key")
    project.load().decide(call("connect", credentials={"region": "us-east-1", "password": SECRET}))
    project.load().decide({"event": "pre_response", "run_id": "r", "response": text})
    assert project.trace()[1]["response"] == text


def test_masking_does_not_hide_a_call_from_a_running_total(project):
    when = "{tool_name: swap, arguments: {token: USDC, amount: {total_above: 100}}}"
    project.hooks(f"{{id: a, event: pre_tool_use, when: {when}, decision: block}}")
    swaps = [call("swap", token=token, amount=60) for token in ("USDC", "ETH", "USDC")]
    assert [project.load().decide(swap).decision for swap in swaps] == ["allow", "allow", "block"]


@pytest.mark.parametrize("padding", ["", "word " * 9_000])
def test_masking_and_capping_do_not_hide_a_call_from_after(project, padding):
    when = "{tool_name: web_fetch, after: {arguments: {text: {matches: sk-Z}}}}"
    project.hooks(f"{{id: a, event: pre_tool_use, when: {when}, decision: block}}")
    fetch = call("web_fetch", url="https://example.com")
    events = [call("note", text=f"sk-Y{SECRET}"), fetch, call("note", text=f"{padding}sk-{SECRET} {padding}"), fetch]
    assert [project.load().decide(event).decision for event in events] == ["allow", "allow", "allow", "block"]
