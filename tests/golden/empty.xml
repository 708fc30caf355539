<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="consan" tests="1" failures="1" errors="0">
  <testsuite name="consan" tests="1" failures="1" errors="0" skipped="0">
    <testcase classname="consan" name="(the run as a whole)"><failure type="empty" message="nothing was checked: the hook never loaded: no process started ROCm, so there was no dispatch">nothing was checked: the hook never loaded: no process started ROCm, so there was no dispatch</failure></testcase>
  </testsuite>
</testsuites>
