package planfile

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

// Everything stands in a consent's list for all addresses.
const Everything = "all"

// Flags are the choices that shape a plan, spelt as on the command line.
type Flags struct {
	Context    string   `json:"context,omitempty"`
	Only       string   `json:"only,omitempty"`
	Addons     []string `json:"addons,omitempty"`
	SkipAddons []string `json:"skip_addons,omitempty"`
	// Tags and SkipTags are what was given. Addons and SkipAddons include the addons that they stood for.
	Tags               []string `json:"tags,omitempty"`
	SkipTags           []string `json:"skip_tags,omitempty"`
	RemoveAdditions    []string `json:"remove_additions,omitempty"`
	LifecycleOverrides []string `json:"lifecycle_overrides,omitempty"`
	Adopt              []string `json:"adopt,omitempty"`
	ForceConflicts     []string `json:"force_conflicts,omitempty"`
	AllowDestructive   []string `json:"allow_destructive,omitempty"`
	AllowMassDeletion  []string `json:"allow_mass_deletion,omitempty"`
	Regenerate         []string `json:"regenerate,omitempty"`
	// Replaces has, for each addon in Regenerate, a digest of the record of its generated values. That holds a random
	// key, so the digest gives no value away.
	Replaces map[string]string `json:"regenerate_replaces,omitempty"`
	// Renewed has, by addon, the values that restart pods or name Jobs, as the plan has shown them.
	Renewed map[string]record.Renewed `json:"renewed,omitempty"`
}

// Consents returns the list of addresses for each consent.
func (f *Flags) Consents() map[upup.Consent]*[]string {
	return map[upup.Consent]*[]string{
		upup.Adopt: &f.Adopt, upup.ForceConflicts: &f.ForceConflicts,
		upup.AllowDestructive: &f.AllowDestructive, upup.AllowMassDeletion: &f.AllowMassDeletion,
		upup.RemoveAdditions: &f.RemoveAdditions,
	}
}

// Escape spells an address so that it can stand in a consent's list and, but for a wildcard, in a shell. An RBAC
// object's name may hold commas, quotes and white space, though never a percent sign.
func Escape(address upup.Key) string {
	return strings.NewReplacer("%2F", "/", "%3A", ":", "%40", "@", "%2A", "*", "+", "%20").Replace(
		url.QueryEscape(string(address)))
}

// Unescape is the reverse of [Escape]. It also takes an address as it is.
func Unescape(address string) upup.Key {
	if plain, err := url.PathUnescape(address); err == nil {
		return upup.Key(plain)
	}
	return upup.Key(address)
}

// NewFlags is the reverse of [Flags.Parse].
func NewFlags(context, only string, overrides map[string]upup.Lifecycle, grants []upup.Grant) Flags {
	f := Flags{Context: context, Only: only}
	for _, selector := range slices.Sorted(maps.Keys(overrides)) {
		f.LifecycleOverrides = append(f.LifecycleOverrides, selector+"="+string(cmp.Or(overrides[selector], upup.Sync)))
	}
	for _, grant := range grants {
		if list := f.Consents()[grant.Consent]; list != nil {
			*list = append(*list, cmp.Or(Escape(grant.Address), Everything))
		}
	}
	return f
}

// Parse returns the lifecycle overrides and the consents.
func (f *Flags) Parse() (overrides map[string]upup.Lifecycle, grants []upup.Grant, err error) {
	overrides = map[string]upup.Lifecycle{}
	for _, override := range f.LifecycleOverrides {
		selector, name, found := strings.Cut(override, "=")
		if !found {
			return nil, nil, fmt.Errorf(
				"the lifecycle override %q: write TYPE-or-ADDRESS=LIFECYCLE, such as DNSRecord=Ignore", override)
		}
		if overrides[strings.TrimSpace(selector)], err = upup.ParseLifecycle(strings.TrimSpace(name)); err != nil {
			return nil, nil, err
		}
	}
	lists := f.Consents()
	for _, consent := range slices.Sorted(maps.Keys(lists)) {
		for _, address := range *lists[consent] {
			switch address = strings.TrimSpace(address); {
			case address == Everything || address == "true":
				grants = append(grants, upup.Grant{Consent: consent})
			case address == "false":
			case !strings.Contains(address, "/"):
				return nil, nil, fmt.Errorf("%s: %q is not an address: copy one from the plan, such as "+
					"Service/kube-system/kube-dns", consent, address)
			default:
				grants = append(grants, upup.Grant{Consent: consent, Address: Unescape(address)})
			}
		}
	}
	return overrides, grants, nil
}
