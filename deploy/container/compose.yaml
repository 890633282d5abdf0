services:
  qinglong:
    container_name: qinglong
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
      # "edge" adds HTTP and the console, on the socket api.sock in the data volume.
      target: headless
    environment:
      TZ: ${TZ:-UTC}
    volumes:
      - data:/data
      # Task files and their scripts: docker exec qinglong qinglong apply /tasks/tasks.toml
      - ./tasks:/tasks:ro
    restart: unless-stopped
    # Jobs get 10 s to finish, then SIGTERM, then SIGKILL 10 s later.
    stop_grace_period: 30s

    read_only: true
    # For jobs; the service needs no temp folder. It counts toward mem_limit.
    tmpfs:
      - /tmp:size=16m,mode=1777
    # Remove this line if jobs or alerts need the network.
    network_mode: none
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    mem_limit: 128m
    memswap_limit: 128m
    pids_limit: 64

volumes:
  data:
    name: qinglong-data
