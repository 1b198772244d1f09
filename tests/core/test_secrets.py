import json
import random
import time

import pytest
from support.made_up_secrets import example_from, leaked

from goppi.core.gaps import has_gaps
from goppi.core.masking import Masker, shorten

S = "Zq8xW2vL" + "r5Tn7Yb4Kd1M"


def masked(text, **options):
    return Masker({}).text(text, **options)


@pytest.mark.parametrize("seed", range(3))
def test_no_eight_characters_of_a_secret_in_an_ordinary_format_are_left(seed):
    generator = random.Random(seed)
    for _ in range(1000):
        kind, secret, text, is_shell = example_from(generator)
        assert not leaked(secret, masked(text, is_shell=is_shell)), (kind, text)


@pytest.mark.parametrize(
    "template",
    [
        "A=1\nSECRET_KEY=<>\nB=2",
        "DB_PASSWORD_REPLICA=<>",
        "API_KEY_OPENAI=<>",
        "APP_KEY=<>",
        "db:\n  password: <>\n  port: 1",
        "db:\n  password: |\n    <>\n  port: 1",
        "api_keys:\n  - <>\nport: 1",
        "api_keys:\n- <>\nport: 1",
        '{"api_keys": ["<>"], "port": 1}',
        "password: ${DB_PASSWORD:-<>}",
        "url: ${DB_PASSWORD:<>}",
        "- name: DB_PASSWORD\n  value: <>\n- name: HOST\n  value: db",
        '{"ParameterKey": "DBPassword", "ParameterValue": "<>"}',
        '<property name="hibernate.connection.password"><></property>',
        'variable "conn" {\n  default = "<>"\n  sensitive = true\n}',
        '{"kind": "Secret", "data": {"url": "<>"}, "type": "Opaque"}',
        "ENV DB_PASSWORD <>\nENV PORT 80",
        "https://apis.example.com/a?serviceKey=<>&pageNo=1",
        "https://<>@sentry.example.com/12",
        "redis://:<>@cache:6379/0",
        "jdbc:sqlserver://db;user=me;password=<>;encrypt=true",
        "jdbc:oracle:thin:me/<>@db:1521/app",
        "DefaultEndpointsProtocol=https;AccountKey=<>;EndpointSuffix=example.com",
        "host=db password=<> dbname=app",
        "*:*:*:me:<>",
        "requirepass <>",
        "DRIVER={x};UID=me;PWD=<>;Encrypt=yes",
        "PASS=<>",
        '#define API_KEY "<>"',
        'ENV["API_KEY"] ||= "<>"',
        'const apiKey =\n  "<>";',
        '  ~ password = "<>" -> "<>"',
        "args:\n  - --password\n  - <>\n  - --port",
        "Incorrect API key provided: <>. Check it.",
        "vault login <>",
        "STRIPE_SK=<>",
        "export MAILGUN='<>'",
        "env:\n  MAILGUN: <>\n  PORT: 80",
        "define( 'AUTH_SALT', '<>' );",
        'ALTER USER me IDENTIFIED BY "<>";',
        "https://a.webhook.office.com/webhookb2/<>",
        "비번: <>",
        "user,password\nme,<>",
        "password\tuser\n<>\tme",
        "Authorization: Negotiate <>\nAccept: */*",
        "Authorization: <>",
        "Cookie: <>",
        "API key: <>",
        "**Password:** <>",
        "The password for admin is <>.",
        "CREATE USER me WITH PASSWORD '<>';",
        'KEY = os.getenv("API_TOKEN", "<>")',
        'const key = process.env.API_KEY || "<>";',
        'source.setPassword("<>");',
        'SECRET_KEY = (\n    "<>"\n)',
        'password = SecretStr("<>")',
        'smtp.login("me", "<>")',
        " id | password\n----+---------\n  1 | <>\n(1 row)",
        "Access key ID,Secret access key\nme,<>",
        "aws ssm put-parameter --name /prod/db/password --value <> --type SecureString",
        "curl -s \\\n  -u me:<> https://example.com",
    ],
)
def test_the_value_goes_and_what_is_around_it_stays(template):
    assert masked(template.replace("<>", S)) == template.replace("<>", "[masked]")


@pytest.mark.parametrize(
    "value", ["swordfish", "correct horse battery staple", "a&b;c,d e", "$2b$12$made.up", "12345678"]
)
@pytest.mark.parametrize("template", ["DB_PASSWORD=<>", "  password: <>", "password = <>", "db.password=<>"])
def test_a_password_need_not_look_random(template, value):
    assert masked(template.replace("<>", value) + "\n") == template.replace("<>", "[masked]\n")


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("INFO login user=me password=<> port=1", "Tr0ub4dor horse staple"),
        ("INFO login user=me password=<>", "correct horse staple"),
        ("retry with DB_PASSWORD=<> failed", "walrus violet orbit77"),
        ("Set DB_PASSWORD=<> in your file and start again.", "hunter22"),
        ("retry with DB_PASSWORD=<>", "correct horse battery staple"),
        ("connecting (password=<>) to db", "open the pod bay doors"),
        ("use --password=<> --port 1", "Tr0ub4dor horse staple"),
        ("WARN bad passphrase=<>, trying again", "blue horse staple"),
        ("Log in with password: <>. Then change it.", "Tr0ub4dor horse staple"),
        ("user: me, password: <>, port: 1", "blue horse staple"),
        ("db: {user: me, password: <>}", "blue horse staple"),
        ("use API_TOKEN=<> next time", S),
        ("db.passphrase=<>", "`=L4mW`}D}(PsTs0U4NKc?p6"),
        ("ENV PASSWORD <>", "')_,%a(?g{9iK|yl:I9"),
        ("GITHUB_TOKEN ?= <>", "MU4_qi}.8%.la-GKVLI.|xP.CKm';7-e0"),
        ("curl -H 'X-Api-Key: <>' https://example.com", "fu>qL4qAr$xy9\\nUBhx53pA^YY%{Vv0"),
        ("Server=db;Password=<>;Encrypt=true", "{4LvJYCEESTdxoHZ4}"),
        ("kind: Secret\nstringData:\n  url: <>", "$`O.Px`>@1>Q:!w}r:S?m{I"),
        ("""{"text": "mysql -u me -p'<>' app"}""", f":{S}"),
        ("me:<>@tcp(db:3306)/app", "&8/ZOG,A7P://$Pf33q6ahIa0"),
        ("- SECRET_KEY=<>", "'\\&84`7IW.3[OJ9"),
        ("ENCRYPTION_KEY=<>", "H1P].lrc_aE.AV1"),
        ("INFO user=me encryption_key=<> port=1", "$ka,.t{G!Wj2FL*U8"),
        ("Server=db;Password=<>;", "{WxhiKstmfIy6Toc0}"),
        ("# ADMIN_PASSWD=<>", '[".jCUi6r+],Ev"}w[o;]7'),
        ("encryption_key: <>", "$`}BQ!ix];;**IY~r|Oemd5"),
        ("- value: <>\n  name: DB_PASSWORD", 'tci6hI4lZxzk1{A:"l/w|6'),
    ],
)
def test_spaces_and_signs_do_not_end_a_value_early(template, value):
    assert masked(template.replace("<>", value)) == template.replace("<>", "[masked]")


def test_a_random_value_of_a_variable_is_masked_in_data():
    assert Masker({}).data({"MAILGUN": S, "BUILD_ID": S[::-1]}) == {"MAILGUN": "[masked]", "BUILD_ID": S[::-1]}


@pytest.mark.parametrize("number", ["4111 1111 1111 1111", "5555555555554444", "3782-822463-10005", "900101-1234567"])
def test_card_and_resident_numbers_are_masked(number):
    assert masked(f"번호는 {number}입니다") == "번호는 [masked]입니다"


def test_the_end_of_a_private_key_is_masked_without_its_beginning():
    assert not leaked(S, masked(f"    40\t{S * 3}\n    41\t{S}==\n    42\t-----END PRIVATE KEY-----\n"))


@pytest.mark.parametrize(
    "template",
    [
        "API_TOKEN=<> rm -rf build",
        "export API_TOKEN=<>; git push --force",
        "API_TOKEN=<>&&make",
        "cd a\nPGPASSWORD=<> psql -c 'DROP TABLE a'",
        "bash -c 'API_TOKEN=<> rm -rf build'",
        "ssh db <<EOF\nAPI_TOKEN=<> rm -rf build\nEOF",
        "curl -H 'Authorization: Bearer <>' -X DELETE https://example.com/a",
        'API_TOKEN="$(rm -rf build)" DB_PASSWORD=<> app',
        "htpasswd -b .htpasswd me <> && rm -rf build",
        "htpasswd -nbB -C 10 me <> > users",
        "rabbitmqctl add_user me <>",
        "smbclient //host/share -U me%<> -c ls",
        "openssl enc -aes-256-cbc -k <> -in a",
        "sshpass -p <> ssh -p 2222 db reboot",
    ],
)
def test_masking_hides_no_command_from_an_approver(template):
    assert Masker({}).data({"command": template.replace("<>", S)}) == {"command": template.replace("<>", "[masked]")}


@pytest.mark.parametrize(
    "text",
    [
        "DB_PASSWORD=${DB_PASSWORD}\nAPI_KEY=$API_KEY\nSECRET_KEY=\nPORT=80",
        "token: ${{ secrets.GITHUB_TOKEN }}",
        "python_tests_pass: python_tests failed: it exited with 1.",
        "password: '{{ vault_password }}'",
        "POSTGRES_PASSWORD_FILE=/run/secrets/db_password",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef: {name: db, key: password}\n- name: A\n  value: b",
        "secrets:\n  - db_password",
        "kind: Secret\n---\nkind: ConfigMap\ndata:\n  level: debug",
        'SECRET_KEY = os.environ["SECRET_KEY"]',
        "    password=password,\n    api_key=settings.api_key,",
        "    password: SecretStr\n    token: str | None = None",
        "def login(user: str, password: str or None):\nlogin({user: name, password: await read()})",
        'url = "Server=db;Password={settings.OAUTH2_SECRET};"',
        "    api_key: The key with which to sign in.",
        'password = input("Password: ")',
        'headers = {"Authorization": f"Bearer {token}"}',
        '"cookie": "^0.7.1",\n"jsonwebtoken": "^9.0.2"',
        "tests/test_auth.py::test_password PASSED\nsrc/token.py:12: error: Name is not defined",
        "GIT_COMMIT=3f786850e387550fdab836ed7e6dc881de23001b\nBUILD_ID=Zq8xW2vLr5Tn7Yb4Kd1M",
        "APP=MyShopFrontend2024Edition",
        "htpasswd -c .htpasswd me && ls",
        "--- PASS: TestLogin (0.00s)",
        "http://localhost:3000/@vite/client and git@example.com:a/b.git",
        "order 4111111111111112 at 1701011234567, ratio 0.4111111111111111",
        "cache_key = 'a1b2c3d4e5f6a7b8c9d0'",
        "Set `API_KEY` in .env. The token expires in 3600 seconds.",
    ],
)
def test_references_code_and_prose_stay(text):
    assert masked(text) == text


@pytest.mark.parametrize("secret", ["hunter2", "correcthorsebattery", "made-up-secret-value", "two made up words"])
def test_a_secret_found_in_text_is_masked_where_it_is_echoed(secret):
    masker = Masker({})
    masker.text(f"DB_PASSWORD={secret}")
    assert masker.text(f"I used {secret}.") == "I used [masked]."


def test_the_first_word_is_remembered_if_the_words_after_it_may_be_no_part_of_the_password():
    masker = Masker({})
    masker.text("I ran PGPASSWORD=correcthorsebattery psql")
    assert masker.text("I used correcthorsebattery.") == "I used [masked]."


def test_an_echo_is_masked_in_other_spellings_and_where_it_was_cut():
    masker = Masker({"DB_PASSWORD": f'{S}"/ é'})
    text = masker.text(f'{S}\\"/ \\u00e9, {S}%22%2F%20%C3%A9, {S[:12]}... and WnE4eFcydkxyNVRuN1liNEtkMU0iLyDD')
    assert text == "[masked], [masked], [masked]... and [masked]"


@pytest.mark.parametrize(
    "unit",
    [
        json.dumps({"note": "curl ", "token": "sk-" + S}),
        "curl mysql - ",
        "token=a.b(",
        "password: '",
        "key",
        "a://b:",
        "-----BEGIN PRIVATE KEY----- ",
        "password:\n ",
        "<password>",
        "--token:\n a\n",
        'key="',
        "AB=",
        "A",
        "a=1 password=b c ",
        "htpasswd -b ",
        'name="password" ',
    ],
)
def test_time_grows_no_faster_than_the_text(unit):
    def seconds(size):
        text, start = unit * (size // len(unit)), time.process_time()
        masked(text), masked(text, is_shell=True)
        return time.process_time() - start

    assert min(seconds(48_000), seconds(48_000)) < 20 * seconds(6_000) + 0.02


def test_stored_data_says_whether_it_was_masked_or_cut():
    assert has_gaps(Masker({}).data({"token": "USDC"}))
    assert has_gaps([shorten("x" * 99, 10)])
    assert not has_gaps({"a": ["b", 1]})
