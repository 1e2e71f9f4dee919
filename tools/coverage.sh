# shellcheck shell=bash
# Line coverage of src/, by gcov.

# Reads gcov's listings. A line of a header counts once, and is covered if any file ran it.
summarize_coverage() {
  awk -F: -v root="$PWD/" -v missed_lines="$1" '
    $3 == "Source" && $2 == 0 { file = index($4, root) == 1 ? substr($4, length(root) + 1) : ""; next }
    file ~ /^src\// && $1 ~ /^ *([0-9]+\*?|#####)$/ { ran[file ":" $2 + 0] += $1 !~ /#/ }
    END {
      for (line in ran) {
        split(line, parts, "/")
        folder = "src/" parts[2]
        lines[folder]++; all++
        if (ran[line]) { covered[folder]++; all_covered++ } else print line >missed_lines
      }
      row = "%-12s %5.1f%% of %6d lines\n"
      for (folder in lines) printf row, folder, 100 * covered[folder] / lines[folder], lines[folder] | "sort"
      close("sort")
      printf row, "src", 100 * all_covered / all, all
      exit all_covered < 0.9 * all
    }'
}

run_coverage() {
  need_test_packages
  start_tally
  local folder=build/coverage status=0
  build_for_developers coverage -DCMAKE_BUILD_TYPE=Coverage \
    -DCMAKE_C_FLAGS="--coverage -O1 -fno-inline -Wl,--exclude-libs,libgcov.a"
  find $folder -name '*.gcda' -delete
  all_tests coverage
  starve coverage
  heading "Line coverage"
  find $folder/CMakeFiles -path '*/src/*' -name '*.gcno' -exec gcov --stdout {} + 2>/dev/null |
    summarize_coverage $folder/missed || status=$?
  sort -t: -k1,1 -k2,2n -o $folder/missed $folder/missed
  echo "The lines that never ran are in $folder/missed. Under 90% is a failure."
  tally_one "$status"
  end_tally
}
