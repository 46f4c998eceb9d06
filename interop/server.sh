# shellcheck shell=bash
# Shared by hdfs/run, hive/run and rest/run, which set `here` to their folder and `sources` to their Java files.

# run_server NAME CLASS [ARGUMENT...] compiles once, and runs the class if there are arguments.
run_server() {
  local name=$1 class=$2 stamp build
  shift 2
  stamp=$(cat "${sources[@]:?}" "${here:?}/pom.xml" | sha256sum | cut -c1-12)
  build=${XDG_CACHE_HOME:-$HOME/.cache}/icefs-$name/$stamp
  mkdir -p "$build"
  (
    flock 9 # several test packages may start at once
    if [[ ! -e $build/ready ]]; then
      cat "$here/pom.xml" >"$build/pom.xml"
      mvn -q -B -f "$build/pom.xml" "-Dmdep.outputFile=$build/classpath" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath
      javac -nowarn -proc:none -encoding UTF-8 -cp "$(<"$build/classpath")" -d "$build" "${sources[@]}"
      touch "$build/ready"
    fi
  ) 9>"$build/lock" </dev/null >&2
  if (($#)); then
    LC_ALL=C.UTF-8 exec java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
      -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp "$build:$(<"$build/classpath")" "$class" "$@"
  fi
}
