# shellcheck shell=bash disable=SC1090
source <(threadmill completion)
