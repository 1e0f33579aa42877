# The images of tests/node/starts.rs, each built as some widely used image is. Most do one piece of
# work and exit. A server has a `port`, and its `work` is run in the container once that is open.
# `container` and `pod` are fields of the manifest. Every program is BusyBox, but for those of the
# bases nginx, redis and postgres. `truncate` stands for a compiled program that writes a file, as
# Tenure doesn't know what it does. `^M` stands for a carriage return. `follow` lists the pieces of
# advice that the test also follows, each in a pod of its own.

- name: nginx-root
  follow: [grant]
  what: nginx, built to start as root
  port: 80
  work: wget -qO- 127.0.0.1
  image: |
    FROM nginx
    CMD ["nginx", "-e", "stderr"]
- name: nginx-mounts
  what: The same, with an emptyDir at each folder that it writes
  port: 80
  work: wget -qO- 127.0.0.1
  container: {volumeMounts: [{name: a, mountPath: /var/lib/nginx}, {name: b, mountPath: /var/run}]}
  image: |
    FROM nginx
    RUN ln -s ../run /var/run
    CMD ["nginx", "-e", "stderr"]
- name: nginx-no-run
  what: The same, with none for its PID file
  port: 80
  work: wget -qO- 127.0.0.1
  container: {volumeMounts: [{name: a, mountPath: /var/lib/nginx}]}
  image: |
    FROM nginx
    CMD ["nginx", "-e", "stderr"]
- name: nginx-own-config
  what: The same image, with a ConfigMap that moves its folders to `/tmp`
  port: 8080
  work: wget -qO- 127.0.0.1:8080
  container: {volumeMounts: [{name: files, subPath: nginx.conf, mountPath: /etc/nginx/nginx.conf}]}
  image: |
    FROM nginx
    CMD ["nginx", "-e", "stderr"]
- name: nginx-unprivileged
  what: nginx as 101, with its folders in group 0
  port: 8080
  work: wget -qO- 127.0.0.1:8080
  image: |
    FROM nginx
    RUN install -d -o 101 -g 0 -m 775 /var/lib/nginx
    RUN install -d -o 0 -g 0 -m 755 /var/log/nginx
    COPY --chown=101:0 --chmod=664 <<END /etc/nginx/nginx.conf
    daemon off; pid /tmp/nginx.pid; events {}
    http { access_log off; server { listen 8080; return 200 hello; } }
    END
    USER 101
    CMD ["nginx", "-e", "stderr"]
- name: redis
  follow: [mount, rebuild, grant]
  what: Redis with a guarded entry script, and no mount at its volume
  port: 6379
  work: test "$(redis-cli save)" = OK
  image: &redis |
    FROM redis
    RUN install -d -o 999 -g 999 -m 755 /data
    COPY --chmod=755 <<END /usr/bin/entry
    #!/bin/sh
    set -e
    if [ "$1" = redis-server ] && [ "$(id -u)" = 0 ]; then
      find . ! -user 999 -exec chown 999 {} +
      exec su postgres -c "$*"
    fi
    exec "$@"
    END
    VOLUME /data
    WORKDIR /data
    ENTRYPOINT ["entry"]
    CMD ["redis-server"]
- name: redis-mount
  what: The same, with an emptyDir there
  port: 6379
  work: test "$(redis-cli save)" = OK
  container: {volumeMounts: [{name: a, mountPath: /data}]}
  image: *redis
- name: redis-client
  what: The same, used only for its client
  container: {args: [redis-cli, --version]}
  image: *redis
- name: postgres
  what: PostgreSQL with a guarded entry script, and its data in a mount's subfolder
  port: 5432
  work: &query until psql -h /tmp -U postgres -c 'create table t ()'; do sleep 1; done
  container:
    env: [{name: PGDATA, value: /var/lib/postgresql/data/pgdata}]
    volumeMounts: [{name: a, mountPath: /var/lib/postgresql/data}]
  image: &postgres |
    FROM postgres
    RUN install -d -o 999 -g 999 -m 1777 /var/lib/postgresql /var/lib/postgresql/data
    COPY --chmod=755 <<END /usr/bin/postgres-entry
    #!/bin/sh
    set -e
    make_folders() {
      user=$(id -u)
      mkdir -p "$PGDATA"
      chmod 700 "$PGDATA" || :
      if [ "$user" = 0 ]; then chown -R postgres "$PGDATA"; fi
    }
    make_folders
    if [ "$(id -u)" = 0 ]; then exec gosu postgres "$0" "$@"; fi
    echo "postgres:x:$(id -u):$(id -g)::$PGDATA:/bin/false" >/tmp/passwd
    LD_PRELOAD=/usr/lib/libnss_wrapper.so NSS_WRAPPER_PASSWD=/tmp/passwd NSS_WRAPPER_GROUP=/etc/group \
      initdb --no-sync --username=postgres --auth=trust
    exec "$@" -k /tmp -h 0.0.0.0
    END
    ENV PGDATA=/var/lib/postgresql/data
    VOLUME /var/lib/postgresql/data
    ENTRYPOINT ["postgres-entry"]
    CMD ["postgres"]
- name: postgres-bare
  follow: [mount, grant]
  what: The same, with no mount
  port: 5432
  work: *query
  image: *postgres
- name: postgres-top
  what: The same, with its data at the top of the mount
  port: 5432
  work: *query
  container: {volumeMounts: [{name: a, mountPath: /var/lib/postgresql/data}]}
  image: *postgres

- name: static
  what: One program on an empty base, as a user with no name
  image: |
    COPY --chmod=755 busybox /bin/true
    USER 65534
    ENTRYPOINT ["/bin/true"]
- name: distroless
  what: The same, in a home that only its user may enter
  image: |
    COPY --chmod=755 busybox /bin/true
    COPY <<END /etc/passwd
    nonroot:x:65532:65532::/home/nonroot:/sbin/nologin
    END
    RUN install -d -o 65532 -g 65532 -m 700 /home/nonroot
    USER 65532
    WORKDIR /home/nonroot
    ENTRYPOINT ["/bin/true"]
- name: home-program
  what: A program inside such a home
  image: |
    RUN install -d -o 65532 -g 65532 -m 700 /home/nonroot
    COPY --chmod=755 busybox /home/nonroot/true
    USER 65532
    ENTRYPOINT ["/home/nonroot/true"]
- name: root-home
  what: A tool that was installed under `/root`
  image: |
    FROM users
    RUN install -d -o 0 -g 0 -m 700 /root
    COPY --chmod=755 busybox /root/.local/bin/busybox-tool
    ENV PATH=/root/.local/bin:/bin
    CMD ["busybox-tool", "true"]
- name: owner-only
  follow: [rebuild, grant]
  what: An entry script with `chmod u+x`
  image: |
    FROM users
    COPY --chown=1000:1000 --chmod=744 <<END /start
    #!/bin/sh
    END
    USER app
    ENTRYPOINT ["/start"]
- name: group-zero
  what: Everything in group 0 with `g=u`, and nothing for others
  image: |
    FROM users
    RUN install -d -o 1001 -g 0 -m 770 /opt/app /opt/app/data
    COPY --chown=1001:0 --chmod=770 <<END /opt/app/run
    #!/bin/sh -e
    truncate -s0 data/state
    END
    USER 1001
    WORKDIR /opt/app
    VOLUME /opt/app/data
    CMD ["./run"]
- name: no-shell
  what: A manifest that runs `sh` in an image with none
  container: {command: [sh, -c, "true"]}
  image: |
    COPY --chmod=755 busybox /bin/true
    ENTRYPOINT ["/bin/true"]
- name: line-endings
  what: An entry script with Windows line endings
  image: |
    FROM users
    COPY --chmod=755 <<END /start
    #!/bin/sh^M
    END
    ENTRYPOINT ["/start"]
- name: no-bash
  what: A Bash script on a base with no Bash
  image: |
    FROM users
    RUN ln -s /bin/env /usr/bin/env
    COPY --chmod=755 <<END /start
    #!/usr/bin/env bash
    END
    ENTRYPOINT ["/start"]
- name: no-shebang
  what: An entry script with no `#!` line
  image: |
    FROM users
    COPY --chmod=755 <<END /start
    true
    END
    ENTRYPOINT ["/start"]
- name: path-reference
  what: A manifest that extends the image's `PATH` with `$(PATH)`
  container: {env: [{name: PATH, value: "/opt/bin:$(PATH)"}]}
  image: &plain |
    FROM users
    CMD ["true"]
- name: variable-command
  what: A command that is put together from a variable
  container: {command: ["$(TOOLS)/true"], env: [{name: TOOLS, value: /bin}]}
  image: *plain
- name: mounted-command
  what: A command that an init container copies into a mount
  container: {command: [/tools/true], volumeMounts: [{name: a, mountPath: /tools}]}
  pod:
    initContainers:
      - {name: copy, command: [cp, /bin/busybox, /tools/true], volumeMounts: [{name: a, mountPath: /tools}]}
  image: *plain
- name: config-map-script
  what: A command in a ConfigMap with the default mode
  container: {command: [/scripts/run], volumeMounts: [{name: files, mountPath: /scripts}]}
  image: *plain
- name: owner-mode-script
  what: The same with the mode 0744, which only root may execute
  container: &script {command: [/scripts/run], volumeMounts: [{name: files, mountPath: /scripts}]}
  pod: {volumes: [{name: files, configMap: {name: files, defaultMode: 484}}]}
  image: *plain
- name: group-mode-script
  what: The same with the mode 0550, which the pod's `fsGroup` may execute
  container: *script
  pod: {volumes: [{name: files, configMap: {name: files, defaultMode: 360}}]}
  image: *plain
- name: projected-script
  what: The same in a projected volume with the default mode
  container: *script
  pod: {volumes: [{name: files, projected: {sources: [{configMap: {name: files}}]}}]}
  image: *plain
- name: wrapped
  what: A command behind a wrapper, as with `tini`
  container: {command: [env, --, "true"]}
  image: *plain
- name: init-chown
  what: An init container that gives a volume to the image's user
  pod:
    initContainers:
      - {name: own, command: [sh, -c, "chown -R 1000:1000 /data"], volumeMounts: [{name: a, mountPath: /data}]}
  image: *plain
- name: user-namespace
  what: A pod with a user namespace, whose image's user owns its data
  pod: {hostUsers: false, securityContext: {runAsUser: 1000}}
  image: &owned |
    FROM users
    RUN install -d -o 1000 -g 1000 -m 755 /var/lib/app
    ENV APP_PATHS_DATA=/var/lib/app
    USER 1000
    CMD ["sh", "-c", "truncate -s0 $APP_PATHS_DATA/db"]
- name: owned-data
  follow: [mount, rebuild, grant]
  what: The same image with no user namespace
  image: *owned
- name: moved-data
  what: The same, with a variable that moves the data to a mount
  container: {env: [{name: APP_PATHS_DATA, value: /mnt}], volumeMounts: [{name: a, mountPath: /mnt}]}
  image: *owned
- name: moved-by-option
  what: A server whose volume an option replaces with a mount
  container: {args: [--storage.path=/mnt], volumeMounts: [{name: a, mountPath: /mnt}]}
  image: |
    FROM users
    RUN install -d -o 65534 -g 65534 -m 755 /series
    COPY --chmod=755 <<END /server
    #!/bin/sh
    truncate -s0 "${1#*=}/lock"
    END
    USER 65534
    VOLUME /series
    ENTRYPOINT ["/server"]
    CMD ["--storage.path=/series"]

- name: bind-capability
  what: A web server with the file capability `NET_BIND_SERVICE`
  image: &binds |
    COPY --chmod=755 busybox /bin/true
    RUN setcap cap_net_bind_service=+ep /bin/true
    CMD ["/bin/true"]
- name: bind-capability-added
  what: The same, in a container that adds it
  container: {securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}}
  image: *binds
- name: permitted-capability
  what: A program with `NET_RAW` permitted, but not effective
  image: |
    COPY --chmod=755 busybox /bin/true
    RUN setcap cap_net_raw=+p /bin/true
    CMD ["/bin/true"]
- name: lock-capability
  what: A program with `IPC_LOCK`, behind an entry script
  image: |
    FROM users
    COPY --chmod=755 busybox /usr/bin/busybox-vault
    RUN setcap cap_ipc_lock=+ep /usr/bin/busybox-vault
    COPY --chmod=755 <<END /start
    #!/bin/sh
    exec "$@"
    END
    ENTRYPOINT ["/start"]
    CMD ["busybox-vault", "true"]
- name: named-user
  what: A user by name, under a Grant that keeps the image's user
  account: keeper
  image: |
    FROM users
    USER app
    CMD ["true"]
- name: root-user
  what: Root, under that Grant
  account: keeper
  image: *plain
- name: numbered-user
  what: A user by number who owns the data, under that Grant
  account: keeper
  image: *owned

- name: always-switches
  follow: [grant]
  what: An entry script that always switches user
  image: |
    FROM users
    COPY --chmod=755 <<END /start
    #!/bin/sh
    exec su app -c "$*"
    END
    ENTRYPOINT ["/start"]
    CMD ["true"]
- name: always-chowns
  what: An entry script that always changes its volume's owner
  container: {volumeMounts: [{name: a, mountPath: /config}]}
  image: |
    FROM users
    COPY --chmod=755 <<END /start
    #!/bin/sh
    set -eu
    chown -R app:app /config
    exec "$@"
    END
    VOLUME /config
    ENTRYPOINT ["/start"]
    CMD ["truncate", "-s0", "/config/state"]
- name: tolerates-chown
  what: An entry script that tries that, and goes on
  container: {volumeMounts: [{name: a, mountPath: /config}]}
  image: |
    FROM users
    COPY --chmod=755 <<END /start
    #!/bin/sh
    set -eu
    chown -R app:app /config 2>/dev/null ||
      echo "keeping the owner"
    exec "$@"
    END
    ENTRYPOINT ["/start"]
    CMD ["truncate", "-s0", "/config/state"]
- name: library-guard
  what: An entry script that asks a library whether it is root
  image: |
    FROM users
    COPY <<END /opt/lib.sh
    am_i_root() { [ "$(id -u)" = 0 ]; }
    END
    RUN install -d -o 0 -g 0 -m 775 /opt/app/data
    COPY --chmod=755 <<END /opt/run.sh
    #!/bin/sh
    set -o errexit
    . /opt/lib.sh
    if am_i_root; then
      chown -R app /opt/app/data
      exec su app -c "touch /opt/app/data/db"
    fi
    exec touch /opt/app/data/db
    END
    USER 1001
    CMD ["/opt/run.sh"]
- name: optional-switch
  what: An entry script that switches user only if `PUID` is set
  image: |
    FROM users
    COPY --chmod=755 <<END /start
    #!/bin/sh -e
    if [ -n "$PUID" ]; then
      exec su app -c "$*"
    fi
    exec "$@"
    END
    ENTRYPOINT ["/start"]
    CMD ["true"]
- name: adds-passwd
  what: An entry script that adds its UID to a group-writable `/etc/passwd`
  image: |
    FROM users
    COPY --chmod=664 <<END /etc/passwd
    root:x:0:0::/:/bin/sh
    END
    COPY --chmod=755 <<END /start
    #!/bin/sh -e
    whoami 2>/dev/null || echo "app:x:$(id -u):0::/tmp:/bin/sh" >>/etc/passwd
    exec "$@"
    END
    USER 1001
    ENTRYPOINT ["/start"]
    CMD ["whoami"]

- name: copied-app
  what: An application that `COPY --chown` gave to its user, and that writes nothing
  image: |
    FROM users
    RUN install -d -o 1000 -g 1000 -m 755 /home/app /app /app/plugins /app/node_modules /app/node_modules/tmp
    COPY --chown=1000:1000 <<END /app/server.sh
    true
    END
    USER app
    WORKDIR /app
    CMD ["sh", "server.sh"]
- name: private-app
  follow: [rebuild]
  what: The same, from a checkout with the umask 027
  image: |
    FROM users
    COPY --chown=1000:1000 --chmod=640 <<END /app/server.sh
    true
    END
    USER app
    WORKDIR /app
    CMD ["sh", "server.sh"]
- name: app-logs
  follow: [mount]
  what: An application that writes to `logs` beside its code
  image: |
    FROM users
    RUN install -d -o 1000 -g 1000 -m 755 /app /app/logs
    COPY --chown=1000:1000 <<END /app/server.sh
    truncate -s0 logs/app.log
    END
    USER app
    WORKDIR /app
    CMD ["sh", "server.sh"]
- name: open-folders
  what: A server that runs as root, with its working folders open to all
  image: |
    FROM users
    RUN install -d -o 0 -g 0 -m 1777 /usr/local/server/logs /usr/local/server/temp /usr/local/server/work
    WORKDIR /usr/local/server
    CMD ["truncate", "-s0", "logs/a", "temp/a", "work/a"]
- name: root-volume
  what: A volume that belongs to root
  image: |
    FROM users
    VOLUME /var/lib/store
    CMD ["truncate", "-s0", "/var/lib/store/blob"]
- name: read-only
  follow: [mount]
  what: A well-built image with a read-only root, and no mount for its cache
  container: {securityContext: {readOnlyRootFilesystem: true}}
  image: &caches |
    FROM users
    RUN install -d -o 1001 -g 0 -m 775 /var/cache/app /var/log/app
    USER 1001
    CMD ["truncate", "-s0", "/var/cache/app/index"]
- name: read-only-mount
  what: The same, with one
  container:
    securityContext: {readOnlyRootFilesystem: true}
    volumeMounts: [{name: a, mountPath: /var/cache/app}]
  image: *caches
- name: edits-config
  what: An entry script that fills in a config file that belongs to root
  image: |
    FROM users
    COPY <<END /etc/app/app.conf
    port PORT
    END
    COPY --chmod=755 <<END /start
    #!/bin/sh -e
    sed -i s/PORT/8080/ /etc/app/app.conf
    END
    CMD ["/start"]
- name: home-cache
  follow: [mount]
  what: A program that makes a cache in `$HOME`
  image: |
    FROM users
    RUN install -d -o 1000 -g 1000 -m 755 /home/app
    USER app
    CMD ["sh", "-c", "mkdir -p $HOME/.cache"]
- name: changes-mode
  what: An entry script that closes its volume to others
  container: {volumeMounts: [{name: a, mountPath: /data}]}
  image: |
    FROM users
    COPY --chmod=755 <<END /start
    #!/bin/sh -e
    chmod 700 /data
    END
    USER app
    CMD ["/start"]
- name: home-state
  what: A compiled program that keeps its state in its user's home
  image: |
    FROM users
    RUN install -d -o 1000 -g 1000 -m 755 /home/app
    USER app
    CMD ["truncate", "-s0", "/home/app/.state"]
- name: idle-volume
  what: An image with a volume that its program never writes
  image: |
    FROM users
    RUN install -d -o 1000 -g 1000 -m 755 /backups
    USER app
    VOLUME /backups
    CMD ["true"]
- name: volume-below-mount
  what: A volume that belongs to the image's user, with a mount only at the folder above it
  container: {volumeMounts: [{name: a, mountPath: /data}]}
  image: |
    FROM users
    RUN install -d -o 999 -g 999 -m 755 /data/db
    VOLUME /data/db
    CMD ["sh", "-c", "mkdir -p /data/db && truncate -s0 /data/db/lock"]
