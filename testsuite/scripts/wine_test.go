package scripts

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/dbremote/testsuite/servers"
)

// TestUnderWine runs scripts in which dbremote is the program for Windows.
func TestUnderWine(t *testing.T) {
	for _, program := range []string{"wine", "x86_64-w64-mingw32-ld"} {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil || runtime.GOOS != "linux" {
			t.Skip("it needs Linux with Debian's wine, wine64 and binutils-mingw-w64-x86-64")
		}
	}
	windows, err := filepath.Glob("testdata/windows/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	programs := installUnderWine(t)
	params := scriptParams(t)
	params.Files = append([]string{"testdata/readme.txtar", "testdata/tutorial.txtar"}, windows...)
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("PATH", programs+":"+env.Getenv("PATH"))
		return setup(env)
	}
	params.Cmds["sftp"] = sftpServer
	testscript.Run(t, params)
}

// installUnderWine makes a Windows of the test's own, and returns a folder whose dbremote and cmd run there.
func installUnderWine(t *testing.T) string {
	dir := t.TempDir()
	settings := "export HOME='" + dir + "'\n" + `export TMPDIR="$HOME" WINEPREFIX="$HOME/windows" WINEPATH="Z:$HOME" LANG=C.UTF-8
		export WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
		unset DISPLAY
		`
	shell := func(script string) {
		// Wine's background programs would hold a pipe open.
		log := filepath.Join(dir, "log")
		if err := exec.Command("sh", "-ec", "exec >'"+log+"' 2>&1\n"+script).Run(); err != nil {
			output, _ := os.ReadFile(log)
			t.Fatalf("%v: %s", err, output)
		}
	}
	shell("CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -buildvcs=false -o '" + dir + "' example.org/dbremote/dbremote")
	t.Cleanup(func() { shell(settings + "wineserver -k || true; wineserver -w") })
	// Go's programs need one function that Wine 8 lacks, so a library forwards it to its older name.
	shell(settings + `cd; mkdir windows; wineserver -p; wineboot -i
		printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >prng.def
		x86_64-w64-mingw32-ld --shared -e 0 -o windows/drive_c/windows/system32/bcryptprimitives.dll prng.def`)
	for name, program := range map[string]string{"dbremote": "~/dbremote.exe", "cmd": "cmd"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+settings+"exec wine "+program+` "$@"`), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// sftp makes a folder on the SFTP server. It sets $SFTP to the URL's part after the user, $SFTP_DIR
// to the folder and $SHOP_PASSWORD, and copies known_hosts and hq's key into the script's folder.
func sftpServer(ts *testscript.TestScript, _ bool, _ []string) {
	t := testOf(ts)
	dir, err := os.MkdirTemp(servers.Setting(t, "FILES_DIR"), "wine")
	ts.Check(err)
	ts.Check(os.Chmod(dir, 0o770|os.ModeSetgid))
	server := servers.URL(t, "SFTP", "")
	ts.Setenv("SFTP", server.Host+server.Path+"/"+filepath.Base(dir))
	ts.Setenv("SFTP_DIR", dir)
	ts.Setenv("SHOP_PASSWORD", servers.Setting(t, "SHOP_PASSWORD"))
	for name, setting := range map[string]string{"known_hosts": "SFTP_KNOWN_HOSTS", "hq_key": "SFTP_HQ_KEY"} {
		ts.Check(os.WriteFile(ts.MkAbs(name), []byte(ts.ReadFile(servers.Setting(t, setting))), 0o600))
	}
}
