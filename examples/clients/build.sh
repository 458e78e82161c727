#!/bin/bash
# Generates one example's stubs from protos/, builds it in FOLDER, and leaves FOLDER/client.
set -euo pipefail

usage="usage: $0 python|node|go|java FOLDER"
language=${1:?$usage}
here=$(dirname "$(realpath "$0")")
protos=$(realpath "$here/../../protos")
mkdir -p "${2:?$usage}"
cd "$2"

generate() { protoc -I"$protos" "$@" threadmill/v1/executor.proto; }
launcher() {
  printf '#!/bin/bash\nexec %s "$@"\n' "${*@Q}" > client
  chmod +x client
}

case $language in
  python)
    generate --python_out=. --grpc_python_out=. \
      --plugin=protoc-gen-grpc_python="$(command -v grpc_python_plugin)"
    launcher env PYTHONPATH="$PWD" /usr/bin/python3 "$here/python/client.py"
    ;;
  node) # It loads the contract as it starts.
    cp "$here"/node/{client.js,package.json,package-lock.json} .
    npm ci --ignore-scripts --no-audit --no-fund --prefer-offline
    launcher node "$PWD/client.js" "$protos"
    ;;
  go) # Debian's Go libraries are on a GOPATH, not in modules.
    mkdir -p src
    generate --go_out=src --go-grpc_out=src
    # With modules, that folder is one that a `replace` line in go.mod points to.
    (cd src/threadmill.example/api/threadmillv1 && rm -f go.mod && go mod init "${PWD##*/src/}")
    export GO111MODULE=off GOPATH="$PWD:/usr/share/gocode" CGO_ENABLED=0
    go vet "$here/go/client.go"
    go build -o client "$here/go/client.go"
    ;;
  java)
    generate --java_out=. --grpc-java_out=. \
      --plugin=protoc-gen-grpc-java="$(command -v grpc_java_plugin)"
    classpath=$PWD$(printf ':/usr/share/java/%s.jar' protobuf guava gson perfmark-api \
      grpc-{api,context,core,netty,protobuf,protobuf-lite,stub} geronimo-annotation-1.3-spec \
      netty-{buffer,codec,codec-http,codec-http2,common,handler,resolver,transport})
    javac -cp "$classpath" -d . threadmill/v1/*.java
    javac -cp "$classpath" -d . -Xlint:all,-path -Werror "$here/java/Client.java"
    launcher java -cp "$classpath" Client
    ;;
  *)
    echo "$usage" >&2
    exit 2
    ;;
esac
