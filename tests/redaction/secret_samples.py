"""Every name and form that marks a secret, written out apart from the code that looks for them. § is the secret."""

SECRET = "hunt3r-Two"
KEY_ID, SECRET_KEY = "AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"

NAMES = [
    *("password", "passWord", "passwd", "pwd", "passphrase", "db_pass", "db.pass", "db-pass", "storepass", "keypass"),
    *("secret", "token", "SECRET_KEY", "accessKeyId", "access_key", "api-key", "private-key", "privateKey"),
    *("account.key", "license_key", "licence-key"),
]
AFTER_A_NAME = [
    "run --{name} § --fast",
    "run --{name}=§",
    "run --{name} 'a §'",
    "env {name}=§ run",
    "jdbc:mysql://db/hive?{name}=§&ssl=true",
    "set {name} = §",
    "using {name}: §",
    "conf {name} -> §",
    "conf {name} => 'a §',",
    "app.{name} = two words §",
    "app.{name}    §",
    "(app.{name},§)",
    '{{"{name}": "a §"}}',
    '"{{\\"{name}\\":\\"§\\"}}"',
    '{{"Key": "{name}", "Value": "§"}}',
    "{{Key: {name},Value: §}}",
    "<name>{name}</name><value>§</value>",
    "<{name}>§</{name}>",
    '<property name="{name}" value="§"/>',
    "['run', '--{name}', '§']",
    "--arg '--{name}' --arg '§'",
]
WITHOUT_A_NAME = [
    "Authorization: Bearer §",
    "curl -H 'authorization: Basic §'",
    "{'Authorization': 'token §'}",
    "postgres://me:§@db/x",
    "kadmin -p kadmin/admin -w § -q listprincs",
    "['kadmin', '-w', '§']",
    'kadmin.local -q "addprinc -pw § hive"',
    "kdb5_util create -s -P §",
    "beeline -u 'jdbc:hive2://h;ssl=true' -n hive -p §",
    "mysql -h db -p§ hive",
    "mysqldump -p'§' hive",
    "-----BEGIN RSA PRIVATE KEY-----\n§\n-----END RSA PRIVATE KEY-----",
]
ARGUMENTS = [
    *([f"--{name}", "§"] for name in NAMES),
    ["/usr/bin/kadmin", "-p", "admin", "-w", "§"],
    ["kdb5_util", "create", "-P", "§"],
    ["beeline", "-p", "§"],
    ["mysql", "-p§"],
    ["addprinc", "-pw", "§"],
]


def texts(names=NAMES):
    return [form.format(name=name) for form in AFTER_A_NAME for name in names] + WITHOUT_A_NAME
