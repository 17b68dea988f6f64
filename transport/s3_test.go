package transport_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.org/dbremote/testsuite/servers"
	"example.org/dbremote/transport"
)

// forgetAWS hides the keys of whoever runs the tests, and turns off the machine's metadata address.
func forgetAWS(home string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	os.Setenv("AWS_CONFIG_FILE", filepath.Join(home, "aws-config"))
	os.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(home, "aws-credentials"))
	os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

func s3Place(t *testing.T, server string) place {
	folder := unique()
	login := func(user string) transport.Settings {
		return transport.Settings{URL: "s3://" + user + "@drop/" + folder, Endpoint: servers.Setting(t, server+"_URL"),
			Password: servers.Setting(t, strings.ToUpper(user)+"_PASSWORD"), CAFile: servers.Setting(t, "CA_FILE"),
			AllowCleartext: server == "S3", Timeout: 30 * time.Second}
	}
	return place{hq: login("hq"), shop: login("shop"), address: "shop", other: "depot"}
}

// A webServer is one of the test's own, which remembers what it was asked.
type webServer struct {
	url      string
	mu       sync.Mutex
	requests []*http.Request
}

func serveWeb(t *testing.T, handle http.HandlerFunc) *webServer {
	s := new(webServer)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r)
		s.mu.Unlock()
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *webServer) asked() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *webServer) asBucket() transport.Settings {
	return transport.Settings{URL: "s3://hq@drop/sites", Endpoint: s.url, Password: "secret", AllowCleartext: true}
}

func emptyListing(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<ListBucketResult/>") }

// countRequests puts a web server between a link and the real one.
func countRequests(t *testing.T, s *transport.Settings) *webServer {
	behind, err := url.Parse(s.Endpoint)
	must(t, err)
	front := serveWeb(t, httputil.NewSingleHostReverseProxy(behind).ServeHTTP)
	s.Endpoint = front.url
	return front
}

func TestS3IdlePollIsOneRequest(t *testing.T) {
	p := s3Kind.place(t)
	shop, item := deliver(t, p, []byte("damaged"))
	must(t, shop.SetAside(t.Context(), p.address, item))
	front := countRequests(t, &p.shop)
	await(t, open(t, p.shop), p.address, 0)
	if asked := front.asked(); len(asked) != 1 {
		t.Errorf("%d requests", len(asked))
	}
}

func TestS3ListingHasPages(t *testing.T) {
	p := s3Kind.place(t)
	hq := open(t, p.hq)
	for i := range 1010 {
		must(t, hq.Put(t.Context(), "SHOP", fmt.Sprint(i, " + 1"), nil))
	}
	front := countRequests(t, &p.shop)
	names := map[string]bool{}
	for _, item := range await(t, open(t, p.shop), p.address, 1010) {
		names[item.Name] = true
	}
	if len(names) != 1010 || !names["999 + 1"] || len(front.asked()) != 2 {
		t.Errorf("%d names in %d requests", len(names), len(front.asked()))
	}
}

func TestS3FailuresAreToldApart(t *testing.T) {
	p := s3Kind.place(t)
	missing, guest, cleartext := p.hq, p.shop, p.hq
	missing.URL, guest.URL, cleartext.AllowCleartext = "s3://hq@nowhere", "s3://guest@drop", false
	_, err := open(t, missing).List(t.Context(), p.address)
	wantKind(t, err, transport.WrongAddress, `no bucket "nowhere"`)
	wantKind(t, open(t, guest).Put(t.Context(), p.address, "a.msg", nil), transport.Refused, "permission")
	wantStepsToFail(t, cleartext, transport.Refused, "allow_cleartext")
}

func TestS3AnswerThatIsNoListingIsNoEmptyInbox(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   transport.Kind
	}{
		{200, "<html><body>Log in to the harbour's network</body></html>", transport.WrongAddress},
		{200, "", transport.WrongAddress},
		{200, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", transport.WrongAddress},
		{404, "not found", transport.WrongAddress},
		{301, "", transport.WrongAddress},
		{503, "<Error><Code>SlowDown</Code></Error>", transport.Unreachable},
		{403, "<Error><Code>QuotaExceeded</Code></Error>", transport.Full},
		{400, "<Error><Code>ExpiredToken</Code></Error>", transport.Refused},
	} {
		server := serveWeb(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		_, err := open(t, server.asBucket()).List(t.Context(), "shop")
		wantKind(t, err, c.want)
		if len(server.asked()) != 1 {
			t.Errorf("%+v took %d requests", c, len(server.asked()))
		}
	}
}

func TestS3ItemStaysIfItsCopyFails(t *testing.T) {
	server := serveWeb(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<Error><Code>InternalError</Code></Error>")
	})
	err := open(t, server.asBucket()).SetAside(t.Context(), "shop", transport.Item{ID: "sites/shop/a.msg"})
	if err == nil || slices.ContainsFunc(server.asked(), func(r *http.Request) bool { return r.Method == http.MethodDelete }) {
		t.Errorf("got %v, or the item was deleted", err)
	}
}

func TestS3FollowsTheServersRegionAndClock(t *testing.T) {
	now := time.Now().Add(50 * time.Hour)
	server := serveWeb(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
		signed, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
		switch {
		case !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/"):
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			w.WriteHeader(http.StatusMovedPermanently)
		case now.Sub(signed).Abs() > 15*time.Minute:
			http.Error(w, "<Error><Code>RequestTimeTooSkewed</Code></Error>", http.StatusForbidden)
		default:
			emptyListing(w, r)
		}
	})
	link := open(t, server.asBucket())
	await(t, link, "shop", 0)
	await(t, link, "shop", 0)
	if len(server.asked()) != 4 {
		t.Errorf("%d requests, want two refusals and two listings", len(server.asked()))
	}
}

func TestS3SettingsThatCannotBeRight(t *testing.T) {
	for link, want := range map[string]string{"s3://hq@127.0.0.1:9000/drop": "endpoint", "s3://drop": "access key"} {
		_, err := transport.Open(transport.Settings{URL: link, Password: "secret"})
		wantKind(t, err, transport.WrongAddress, want)
	}
	server := serveWeb(t, emptyListing)
	region, endpoint := server.asBucket(), server.asBucket()
	region.Region, endpoint.Endpoint = "a/b", strings.Replace(server.url, "http", "ftp", 1)
	wantStepsToFail(t, region, transport.WrongAddress, "region")
	wantStepsToFail(t, endpoint, transport.WrongAddress, "endpoint")
}

func TestS3WithAWSVariablesAndFiles(t *testing.T) {
	p := s3sKind.place(t)
	bare := transport.Settings{URL: strings.Replace(p.hq.URL, "hq@", "", 1)}
	t.Setenv("AWS_CA_BUNDLE", p.hq.CAFile)
	t.Run("variables", func(t *testing.T) {
		t.Setenv("AWS_ACCESS_KEY_ID", "hq")
		t.Setenv("AWS_SECRET_ACCESS_KEY", p.hq.Password)
		t.Setenv("AWS_ENDPOINT_URL_S3", p.hq.Endpoint)
		must(t, open(t, bare).Put(t.Context(), p.address, "a.msg", nil))
		wantStepsToFail(t, transport.Settings{URL: p.shop.URL}, transport.Refused, "another access key")
	})
	t.Run("files", func(t *testing.T) {
		t.Setenv("AWS_PROFILE", "shop")
		t.Setenv("AWS_CONFIG_FILE", write(t, filepath.Join(t.TempDir(), "config"), "[profile shop]\nendpoint_url = "+p.hq.Endpoint))
		t.Setenv("AWS_SHARED_CREDENTIALS_FILE", write(t, filepath.Join(t.TempDir(), "credentials"),
			"[shop]\naws_access_key_id = shop\naws_secret_access_key = "+p.shop.Password))
		await(t, open(t, bare), p.address, 1)
	})
}

func TestS3KeyProgramsOutputIsNotShown(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs a POSIX shell")
	}
	t.Setenv("AWS_CONFIG_FILE", write(t, filepath.Join(t.TempDir(), "config"), "[default]\ncredential_process = echo hunter2"))
	s := serveWeb(t, emptyListing).asBucket()
	s.URL, s.Password = "s3://drop", ""
	_, err := open(t, s).List(t.Context(), "shop")
	if wantKind(t, err, transport.Refused, "credential_process"); strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
}

// The metadata service here is the test's own, on loopback.
func TestS3AsksForARolesKeysOnlyIfToldTo(t *testing.T) {
	for _, source := range []string{"machine", "container"} {
		t.Run(source, func(t *testing.T) {
			metadata := serveWeb(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
				if !strings.HasSuffix(r.URL.Path, "/role") {
					_, _ = io.WriteString(w, "role")
					return
				}
				fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": "ROLE", "SecretAccessKey": "s", "Token": "token", "Expiration": %q}`,
					time.Now().Add(time.Hour).Format(time.RFC3339))
			})
			t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url)
			t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
			t.Setenv("AWS_DEFAULTS_MODE", "auto")
			if source == "container" {
				t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", metadata.url+"/role")
			}
			bucket := serveWeb(t, emptyListing)
			s := bucket.asBucket()
			s.URL, s.Password = "s3://drop", ""
			wantStepsToFail(t, s, transport.Refused, "no keys", "instance_role")
			if len(metadata.asked()) > 0 {
				t.Fatalf("it asked for %v", metadata.asked()[0].URL)
			}
			s.InstanceRole = true
			await(t, open(t, s), "shop", 0)
			if h := bucket.asked()[0].Header; !strings.Contains(h.Get("Authorization"), "=ROLE/") || h.Get("X-Amz-Security-Token") != "token" {
				t.Errorf("it sent %v", h)
			}
		})
	}
}

func TestS3ServerThatIsBusyIsNoSlowLine(t *testing.T) {
	for status, want := range map[int]bool{http.StatusServiceUnavailable: false, http.StatusInternalServerError: false, http.StatusRequestTimeout: true} {
		server := serveWeb(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(status)
		})
		wantInterruption(t, open(t, server.asBucket()).Put(t.Context(), "shop", "a.msg", random(50_000)), want)
	}
}
