# Containers, Kubernetes and virtual machines.
programs:
  docker podman nerdctl finch:
    global_options: -H --host --context --config --log-level
    rules:
      - {match: compose, wraps: 0, analyzer: compose}
      - match: exec
        tier: reversible
        wraps: 1
        remote: true
        takes_value: -e --env -u --user -w --workdir --env-file
      - {match: container exec|run|create|rm|cp, wraps: 0, analyzer: compose}
      - match: run|create
        analyzer: container
        wraps: 1
        takes_value: >-
          -e --env -u --user -w --workdir --env-file -v --volume --mount -p --publish --name --network --net --entrypoint
          --platform -m --memory --cpus -l --label -h --hostname --add-host --restart --gpus --device --cap-add --cap-drop
          --security-opt --shm-size --tmpfs --ulimit --pull --volumes-from --health-cmd --link --pid --ipc --dns
      - {match: builder|buildx prune|rm, tier: reversible, summary: clears the build cache}
      - {match: image prune, unless: -a --all, tier: reversible, summary: removes dangling images}
      - {match: images|ps|logs|inspect|port|events|top|diff|history|search|help, tier: read}
      - {match: container|service|image logs|top|ps|port|history|stats, tier: read}
      - {match: "** prune", tier: irreversible, summary: "removes unused containers, images or volumes"}
      - {match: volume rm|remove, tier: irreversible, summary: deletes a volume and its data}
      - {match: rm|rmi, analyzer: container}
      - {match: push, tier: irreversible, sends: true, summary: publishes an image}
      - {match: image|manifest push, tier: irreversible, sends: true, summary: publishes an image}
      - {match: buildx imagetools create, tier: irreversible, sends: true, summary: publishes an image}
      - {match: build|buildx --push, tier: irreversible, sends: true, summary: publishes an image}
      - {match: service scale *=0, tier: irreversible, summary: takes a workload down}
      - {match: swarm leave, tier: irreversible, summary: leaves the swarm}
      - {match: swarm init --force-new-cluster, tier: irreversible, summary: leaves the swarm}
      - {match: plugin rm|remove, tier: irreversible, summary: deletes a plugin and its settings}
      - {match: build, analyzer: container, takes_value: -t --tag}
      - {match: buildx|pull|tag|start|stop|restart|kill|login|load, tier: reversible}
      - {match: cp, analyzer: upload}
      - {match: system df, tier: read}
  docker-compose podman-compose:
    global_options: -f --file -p --project-name --profile --env-file --project-directory --progress --ansi --parallel
    rules:
      - {match: down|rm -v|--volumes, tier: irreversible, summary: deletes the volumes and their data}
      - {match: rm, tier: irreversible, summary: deletes containers and what was written in them}
      - {match: up|create -V|--renew-anon-volumes, tier: irreversible, summary: replaces the unnamed volumes and loses their data}
      - {match: cp, analyzer: upload}
      - {match: down --rmi, tier: irreversible, summary: deletes images}
      - {match: push, tier: irreversible, sends: true, summary: publishes images}
      - {match: exec|run, tier: reversible, wraps: 1, remote: true, takes_value: -e --env -u --user -w --workdir -v --name --entrypoint}
      - {match: up|down|build|start|stop|restart|pull|kill, tier: reversible}
      - {match: config|images|logs|ps, tier: read}
  kubectl oc k kubecolor:
    sends: true
    global_options: -n --namespace --context --kubeconfig --cluster --user -s --server --as --token --request-timeout
    takes_value: -f --filename -l --selector -o --output -c --container -k -p --patch --image --type
    rules:
      - {match: exec|rsh|debug, tier: reversible, summary: runs a command in a pod, wraps: 1, remote: true}
      - {match: delete, tier: irreversible, summary: deletes cluster resources}
      - {match: cp|rsync, analyzer: upload, takes_value: --retries}
      - {match: drain, tier: irreversible, summary: evicts every pod of a node}
      - {match: taint ** *NoExecute, tier: irreversible, summary: evicts the pods of a node}
      - {match: scale --replicas=0, takes_value: --replicas, tier: irreversible, summary: takes a workload down}
      - {match: 'patch -p=*"replicas":0*|--patch=*"replicas":0*', tier: irreversible, summary: takes a workload down}
      - {match: 'patch -p=*finalizers*|--patch=*finalizers*', tier: irreversible, summary: lets a deletion go ahead without its clean-up}
      - {match: replace|apply --force|--prune, tier: irreversible, summary: deletes cluster resources on the way}
      - {match: get|describe|logs|top|explain|diff|events|api-*|cluster-info|kustomize|wait|version, tier: read}
      - {match: completion, tier: read, prints_setup: true}
      - {match: auth|config can-i|whoami|view|current-context|get-*, tier: read}
      - {match: config delete-*, tier: irreversible, sends: false, summary: deletes the way into a cluster}
      - {match: run --command|-i|--rm, tier: reversible, wraps: 1, remote: true, takes_value: --env --restart}
      - {match: config|port-forward|proxy, tier: reversible, sends: false}
      - {match: rollout status|history, tier: read}
      - {match: apply|create|patch|edit|set|label|annotate|rollout|scale|run|expose|cordon|uncordon, tier: reversible}
  helm:
    sends: true
    global_options: -n --namespace --kube-context --kubeconfig
    rules:
      - {match: uninstall|delete|del|un, tier: irreversible, summary: removes a release and its resources}
      - {match: push|*-push, tier: irreversible, summary: publishes a chart}
      - {match: upgrade --force|--reset-values, tier: irreversible, summary: recreates resources or discards their settings}
      - {match: install|upgrade|test, tier: reversible}
      - {match: template|lint|status|history, tier: read}
      - {match: repo|dependency|dep|plugin|package|create|pull, tier: reversible, sends: false}
  flux istioctl linkerd cilium argocd velero helmfile skaffold tilt kubeadm kops eksctl talosctl ray sky nomad consul:
    sends: true
    rules:
      - {match: "** sync --force", tier: irreversible, summary: deletes cluster resources on the way}
      - {match: "** gc", tier: irreversible, summary: deletes the records of finished work}
  minikube kind k3d colima limactl multipass crictl ctr lxc incus:
    takes_value: --name -p --profile
    rules:
      - {match: docker-env|podman-env, tier: read, prints_setup: true}
      - {match: cp|copy|transfer, analyzer: upload}
  sail:
    analyzer: sail
    rules:
      - {match: artisan|art|a|php|composer|npm|npx|yarn|pnpm|bun|bunx|node|mysql|mariadb|psql|mongosh|bash, analyzer: framework}
      - {match: tinker, analyzer: snippet, takes_value: --execute}
      - {match: redis|valkey, analyzer: redis}
      - {match: debug migrate:fresh|migrate:re*|migrate:rollback|db:wipe, tier: irreversible, summary: drops data from the database}
      - {match: run|bin, wraps: 0}
      - {match: shell|root-shell -c, script: -c}
      - {match: test|pest|phpunit|pint|dusk|share|open, tier: reversible}
  ddev lando fin dip warden symfony herd valet spring zeus wp-env redwood rw blitz:
    rules:
      - {match: artisan|art|php|console|composer|drush|wp|craft|yii|cake|rails|rake|bundle|python|manage|npm|npx|yarn|pnpm|node|prisma|mysql|mariadb|psql|redis-cli, analyzer: framework}
      - {match: run cli|tests-cli|wordpress, wraps: 0}
      - {match: exec|run|., wraps: 0, joins: true, takes_value: -s --service -d --dir}
      - {match: ssh -c|--command, script: -c --command}
      - {match: "import-db|db-import|pull|clean", unless: --no-drop --skip-db, tier: irreversible, summary: replaces a database}
      - {match: stop|down -R|--remove-data|-v|--volumes, tier: irreversible, summary: deletes the project's database}
      - {match: compose, analyzer: compose}
  devcontainer:
    rules:
      - {match: exec, wraps: 0, takes_value: --workspace-folder --config --container-id --remote-env}
  vagrant:
    rules:
      - {match: ssh -c|--command, tier: reversible, script: -c --command, remote: true}
      - {match: scp, analyzer: upload}
  k3s microk8s: {wraps: 0}
  virsh:
    rules:
      - {match: undefine|vol-wipe, tier: irreversible, summary: removes a virtual machine or its disk}
  VBoxManage vboxmanage:
    rules:
      - {match: unregistervm|closemedium --delete, tier: irreversible, summary: deletes a virtual machine or its disk}
  wsl:
    rules:
      - {match: --unregister, tier: irreversible, summary: deletes a distribution and its files}
  skopeo crane oras regctl ko:
    sends: true
    rules:
      - {match: copy|cp|sync, tier: irreversible, summary: publishes an image}
