# Infrastructure as code, clouds and hosting. The general rule on verbs covers their many `delete` subcommands.
programs:
  terraform tofu terragrunt cdktf:
    sends: true
    global_options: -var -var-file -target --working-dir
    chdir: -chdir
    rules:
      - {match: output|graph|providers|validate|show, tier: read}
      - {match: workspace select|new, tier: reversible}
      - {match: "** plan", tier: read, writes: -out}
      - {match: "** destroy", tier: irreversible, summary: destroys infrastructure}
      - {match: "** apply|deploy", tier: irreversible, summary: changes or replaces infrastructure}
      - {match: taint, tier: irreversible, summary: marks infrastructure to be destroyed and made again}
      - {match: state rm|mv|push|replace-provider, tier: irreversible, summary: rewrites the state}
      - {match: force-unlock, tier: irreversible, summary: breaks the lock on the state}
      - {match: fmt|init|get|synth, tier: reversible, sends: false}
  pulumi:
    sends: true
    global_options: -s --stack
    chdir: -C --cwd
    dry_run: --preview-only
    rules:
      - {match: up|update|dn, tier: irreversible, summary: changes or destroys infrastructure}
      - {match: preview|about, tier: read}
      - {match: config, tier: reversible}
  cdk sam serverless sls sst amplify copilot eb azd chalice kamal cap:
    sends: true
    takes_value: --profile --stage --region -c --context
    rules:
      - {match: up, tier: irreversible, summary: changes or destroys infrastructure}
      - {match: synth|build|package|local|dev, tier: reversible, sends: false}
  ansible:
    tier: reversible
    sends: true
    dry_run: --check -C --list-hosts
    takes_value: -i -m -a --args -u -e -l
    rules:
      - {match: "-a=*state=absent*", tier: irreversible, summary: removes something from the hosts}
      - {match: -m=*copy|-m=*template|-m=*synchronize|-m=*unarchive, tier: irreversible, summary: copies over files on other machines}
      - {match: -m=shell|-m=command|-m=raw, tier: reversible, script: -a --args, remote: true}
      - {match: -a, unless: -m, tier: reversible, script: -a, remote: true}
  ansible-playbook:
    tier: reversible
    summary: configures other machines
    sends: true
    dry_run: --check -C --syntax-check --list-hosts --list-tasks --list-tags
    takes_value: -i -e -l -t -u --limit --tags
    rules:
      - {match: "*destroy*|*teardown*|*wipe*|*decommission*|*deploy*", tier: irreversible, summary: deploys to or tears down other machines}
  aws awslocal:
    sends: true
    dry_run: --generate-cli-skeleton --no-execute-changeset
    global_options: --profile --region --endpoint-url --output --query --color --ca-bundle
    rules:
      - {match: configure export-credentials, tier: read, prints_setup: true}
      - {match: s3 rm|rb, tier: irreversible, summary: deletes stored objects}
      - {match: s3 sync --delete, tier: irreversible, summary: deletes whatever the source lacks from the target}
      - {match: s3 mv, tier: irreversible, summary: moves stored objects over any at the target}
      - {match: "s3 cp|sync * s3://*", tier: irreversible, summary: uploads over any objects at the target, takes_value: --exclude --include --acl}
      - {match: "s3 cp|sync s3://*", writes: "1", takes_value: --exclude --include}
      - {match: s3api put-object|put-bucket-acl|put-bucket-policy|put-bucket-lifecycle*, tier: irreversible, summary: replaces stored data or who may have it}
      - {match: "* schedule-key-deletion|close-account|release-*", tier: irreversible, summary: gives up a resource}
      - {match: route53 change-resource-record-sets --change-batch=*DELETE*, takes_value: --change-batch, tier: irreversible, summary: deletes DNS records}
      - {match: "* execute-statement|start-query-execution", analyzer: sql, takes_value: --sql --query-string --statement}
      - {match: cloudformation execute-change-set|update-stack, tier: irreversible, summary: changes or replaces infrastructure}
      - {match: "* stop-query*|cancel-query*", tier: reversible}
      - {match: --desired-count=0|--desired-capacity=0, takes_value: --desired-count --desired-capacity, tier: irreversible, summary: takes a workload down}
      - {match: "* put-retention-policy|decrease-*-retention-period", tier: irreversible, summary: deletes older records}
      - {match: secretsmanager put-secret-value|update-secret, tier: irreversible, summary: replaces a secret}
      - {match: dynamodb batch-write-item --request-items=*DeleteRequest*, takes_value: --request-items, tier: irreversible, summary: deletes items}
      - {match: lambda update-function-code, tier: irreversible, summary: replaces deployed code}
      - {match: "* scan|query|filter-*|batch-get-*|head-*|tail|ls", tier: read}
  gcloud:
    sends: true
    global_options: --project --account --configuration --region --zone --format --filter --verbosity
    rules:
      - {match: "** scp", analyzer: upload}
      - {match: "** ssh --command", tier: reversible, script: --command, remote: true}
      - {match: storage rsync --delete-unmatched-destination-objects, tier: irreversible, summary: deletes whatever the source lacks from the target}
      - {match: "storage cp|mv|rsync * gs://*", tier: irreversible, summary: uploads over any objects at the target, unless: --no-clobber}
      - {match: "** execute-sql", analyzer: sql, takes_value: --sql}
      - {match: "** set-iam-policy", tier: irreversible, summary: replaces who may do what}
      - {match: sql backups restore, tier: irreversible, summary: replaces a database}
      - {match: "** projects unlink", tier: irreversible, summary: stops everything that the project pays for}
      - {match: --num-nodes=0|--size=0, takes_value: --num-nodes --size, tier: irreversible, summary: takes a workload down}
      - {match: auth revoke, tier: irreversible, summary: revokes credentials}
      - {match: config configurations delete, tier: irreversible, sends: false, summary: deletes a configuration}
      - {match: config|auth|components, tier: reversible, sends: false}
  gsutil s3cmd s5cmd mc azcopy b2 uplink ossutil coscli obsutil:
    sends: true
    global_options: -o -u
    rules:
      - {match: rb|mv, tier: irreversible, summary: removes stored objects}
      - {match: rsync|sync|mirror -d|--delete|--remove|--delete-removed|--delete-destination, tier: irreversible, dry_run: -n, summary: deletes whatever the source lacks from the target}
      - {match: "cp|put|rsync|sync|copy * *://*", tier: irreversible, summary: uploads over any objects at the target}
      - {match: lifecycle|acl|iam|anonymous set|ch, tier: irreversible, summary: changes how long objects are kept or who may have them}
      - {match: ilm ** add|import, tier: irreversible, summary: makes objects expire}
      - {match: du, tier: read}
  rclone:
    sends: true
    dry_run: -n
    rules:
      - {match: sync|bisync|move|moveto|dedupe, tier: irreversible, summary: deletes files at the source or the target}
      - {match: "copy|copyto * *:*", tier: irreversible, summary: uploads over any files at the target}
      - {match: ls*|size|about|tree, tier: read}
  bq:
    sends: true
    global_options: --project_id --location --format
    dry_run: --dry_run
    rules:
      - {match: load|query --replace, tier: irreversible, summary: replaces a table}
      - {match: query, analyzer: sql}
  az:
    sends: true
    takes_value: -n --name -g --resource-group --subscription -o --output --query
    rules:
      - {match: deployment --mode=Complete, takes_value: --mode, tier: irreversible, summary: deletes every resource that the template lacks}
      - {match: "** what-if", tier: read}
      - {match: config|account|extension|cache|bicep unset|clear|remove|purge|uninstall, tier: reversible, sends: false}
      - {match: "** keys|key renew", tier: irreversible, summary: replaces a key that others use}
  doctl linode-cli hcloud vultr-cli scw civo oci ibmcloud aliyun openstack exo cf databricks confluent pscale neonctl neon:
    sends: true
    rules:
      - {match: "** rebuild", tier: irreversible, summary: wipes a server}
  tsh juju:
    sends: true
    rules:
      - {match: scp, analyzer: upload}
      - {match: ssh, tier: reversible, wraps: 1, joins: true, remote: true, takes_value: -l -p}
  yc tccli upctl govc rosa knife tctl boundary avn atlascli mongocli ccloud ticloud xata fauna upstash: {sends: true}
  heroku dokku:
    sends: true
    takes_value: -a --app -r --remote
    rules:
      - {match: run, tier: reversible, wraps: 0, joins: true, remote: true}
      - {match: "ps:scale|scale ** *=0", tier: irreversible, summary: takes an app down}
      - {match: "pg:psql", analyzer: sql, takes_value: -c --command -f}
      - {match: "pg:backups:restore|pg:copy|pg:push|maintenance:on", tier: irreversible, summary: replaces data or takes an app down}
      - {match: "maintenance:off", tier: reversible}
  fly flyctl railway render koyeb turso modal:
    sends: true
    takes_value: -a --app
    rules:
      - {match: ssh console -C|--command, tier: reversible, script: -C --command, remote: true}
      - {match: db shell, analyzer: sql}
      - {match: run, wraps: 0, takes_value: -s --service -e --environment}
      - {match: "** sftp put", tier: irreversible, summary: copies over a file on another machine}
      - {match: deploy --build-only, tier: reversible}
      - {match: up|launch, tier: irreversible, summary: deploys an app}
      - {match: scale count 0, tier: irreversible, summary: takes an app down}
  vercel netlify:
    sends: true
    rules:
      - {match: env pull, tier: reversible, writes: "1", takes_value: --environment --git-branch, sends: false}
      - {match: build|dev|pull|link, tier: reversible, sends: false}
      - {match: ls|list|logs|inspect|status, tier: read}
      - {match: --prod, tier: irreversible, summary: deploys to production}
  wrangler:
    sends: true
    rules:
      - {match: --local, tier: reversible, sends: false}
      - {match: d1 execute, analyzer: sql, takes_value: --command --file}
      - {match: d1 time-travel restore, tier: irreversible, summary: replaces a database}
      - {match: dev|types, tier: reversible, sends: false}
  firebase:
    sends: true
    takes_value: --project -P --only
    rules:
      - {match: "database:set", tier: irreversible, summary: replaces what is live}
      - {match: "emulators:*", tier: reversible, sends: false}
  supabase:
    rules:
      - {match: db push, tier: irreversible, sends: true, summary: migrates the hosted database}
      - {match: stop --no-backup, tier: irreversible, summary: deletes the local database}
      - {match: migration down, tier: irreversible, summary: undoes migrations and drops their data}
  vault op doppler infisical bw sops:
    rules:
      - {match: run, wraps: 0, script: --command, takes_value: -p -c --env --env-file}
      - {match: operator seal|rekey, tier: irreversible, sends: true, summary: locks everyone out until the keys are given}
      - {match: secrets|auth|audit disable, tier: irreversible, sends: true, summary: removes an engine and all it holds}
  octodns-sync:
    rules:
      - {match: --doit, tier: irreversible, sends: true, summary: changes DNS records}
  puppet:
    rules:
      - {match: node|cert clean|deactivate, tier: irreversible, sends: true, summary: removes a machine's certificate and records}
  salt-key:
    rules:
      - {match: -d|-D, tier: irreversible, summary: deletes the keys of machines}
  ldcli unleash flipt algolia newrelic datadog-ci pd amtool circleci sentry-cli fastly akamai auth0 okta shopify: {sends: true}
  flarectl cli53 dog grr mimirtool braintree square paddle sendgrid mailgun postmark resend slack sf sfdx: {sends: true}
  contentful sanity drone buildkite bk tkn argo kn kapp kpt jira jenkins-cli jf jfrog cosign deck travis: {sends: true}
  splunk:
    rules:
      - {match: clean, tier: irreversible, summary: deletes indexed data}
  stripe twilio:
    sends: true
    rules:
      - {match: "* capture|confirm", tier: irreversible, summary: moves money}
      - {match: post, tier: irreversible, summary: changes the account}
      - {match: "api:*:create", tier: irreversible, summary: sends a message}
      - {match: "phone-numbers:release", tier: irreversible, summary: gives up a resource}
      - {match: trigger|listen|config, tier: reversible}
