// A pod's first process. It holds the pod's namespaces, and reaps the orphans in them.
#include <signal.h>
#include <unistd.h>

static void leave(int number) { _exit(0); }

int main(void) {
  signal(SIGCHLD, SIG_IGN);
  signal(SIGTERM, leave);
  for (;;) pause();
}
