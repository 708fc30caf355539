#!/bin/sh
# under-consan.sh CONSAN TEST ARGUMENT...
consan=$1
shift
case " $* " in
*" --gtest_list_tests "*) exec "$consan" run --allow-empty -- "$@" ;; # Discovery launches no kernel.
*) exec "$consan" run -- "$@" ;;
esac
