"""Keeps one GPU at its setting throughout a trial, or notes where that has failed."""

from wattsweep_agents.local_gpu import GpuHandle
from wattsweep_core.errors import GpuError, GpuLostError, LeaseExpiredError
from wattsweep_core.setting import DEFAULT, Setting

_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 60.0


class HeldSetting:
    def __init__(self, handle: GpuHandle, now_s: float, *, outlives_lease: bool) -> None:
        self.was_followed = True  # by the power limit, the one knob that can be read back
        self.has_lapsed = False  # the GPU was at its default for part of the trial
        self.lapse: GpuError | None = None  # why it is so now
        self.confirmed_s = now_s  # when the setting was last seen to hold
        self._handle, self._outlives_lease = handle, outlives_lease
        self._setting = DEFAULT
        self._retry_at_s, self._retry_in_s = 0.0, _FIRST_RETRY_S

    def begin(self, setting: Setting, *, sharp: bool) -> None:
        self._setting = setting
        self.was_followed = self._handle.begin_trial(setting, sharp)

    def switch(self, setting: Setting) -> None:
        if setting == self._setting:
            return
        self._setting = setting
        try:
            self.was_followed &= self.lapse is not None or self._handle.apply(setting)
        except GpuError as error:
            self._lose(error)

    def check(self, lease_error: LeaseExpiredError | None, now_s: float) -> None:
        if lease_error is not None:
            self._lose(lease_error)
        if self.lapse is None:
            self.confirmed_s = now_s
        else:
            self.has_lapsed |= self._setting != DEFAULT

    def take_again(self, now_s: float) -> bool:
        """Whether a setting that had lapsed holds again. Failures are retried ever less often."""
        if self.lapse is None or now_s < self._retry_at_s:
            return False
        try:
            self._handle.acquire_again()
            self.was_followed &= self._handle.apply(self._setting)
        except GpuError:
            self._retry_at_s = now_s + self._retry_in_s
            self._retry_in_s = min(2 * self._retry_in_s, _LONGEST_RETRY_S)
            return False
        self.lapse, self._retry_in_s = None, _FIRST_RETRY_S
        return True

    def _lose(self, error: GpuError) -> None:
        if not self._outlives_lease or isinstance(error, GpuLostError):
            raise error
        self.lapse = self.lapse or error
